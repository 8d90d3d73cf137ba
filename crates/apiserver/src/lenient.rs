//! Applying objects that a plain create takes and a server-side apply refuses.
//!
//! Helm 3 creates, so published charts hold unknown keys, nulls and repeated list items. The
//! schema that tells these apart is large, and is read only after a refusal.

use std::time::Duration;

use manifest::{Object, is_built_in, open_api::OpenApi};
use tokio::time::Instant;

use crate::{
    Created, Error, Session, discovery::version_path, exchange::Backoff, request::Request,
};

/// How long a new CRD may take to show in the server's schema.
const PUBLISHING: Duration = Duration::from_secs(10);

impl Session {
    /// The schemas of an API version, if the server gives them.
    pub async fn open_api(&self, api_version: &str) -> Option<OpenApi> {
        let request = Request::get(
            format!("read the schema of {api_version}"),
            format!("/openapi/v3{}", version_path(api_version)),
        );
        self.within(PUBLISHING)
            .ask(&request)
            .await
            .ok()
            .map(OpenApi::from)
    }

    /// As [`Self::apply`], with the result that Helm 3 gets. Each unknown field leaves a warning.
    pub async fn apply_leniently(&self, object: &Object, manager: &str) -> Result<Object, Error> {
        let (api, fitted, single) = match self.apply(object, manager).await {
            Err(error) => self.fit(object, error).await?,
            applied => return applied,
        };
        let Some(schema) = api.of(object).filter(|_| single != fitted) else {
            return self.apply(&fitted, manager).await;
        };
        // No apply can hold one key twice, and dropping an item loses a port's name or a step of `$(VAR)`.
        // So the server merges without the repeats, and the result is written whole with them.
        let mut backoff = Backoff::default();
        loop {
            let mut merged = self.afresh().dry_run(&single, manager).await?;
            if merged.resource_version().is_empty() {
                if let Created::New(created) = self.create(&fitted, manager).await? {
                    return Ok(created);
                }
            } else {
                schema.restore_repeats(fitted.json(), merged.json_mut());
                match self.replace(&merged, manager).await {
                    Err(error) if error.is(409) => backoff.pause(None).await,
                    other => return other,
                }
            }
        }
    }

    /// The dry run of [`Self::apply_leniently`].
    pub async fn dry_run_leniently(&self, object: &Object, manager: &str) -> Result<Object, Error> {
        match self.dry_run(object, manager).await {
            Err(error) => {
                self.dry_run(&self.fit(object, error).await?.2, manager)
                    .await
            }
            tried => tried,
        }
    }

    /// The schemas, the object fitted to them, and that without its repeats. Where these cure nothing, the refusal stands.
    async fn fit(
        &self,
        object: &Object,
        refusal: Error,
    ) -> Result<(OpenApi, Object, Object), Error> {
        let is_misfit = refusal.status().is_some_and(|status| {
            !status.misfits().is_empty()
                || (status.code == 422
                    && !is_built_in(object.group())
                    && status.message.contains("null"))
        });
        let (until, mut backoff) = (Instant::now() + PUBLISHING, Backoff::default());
        while is_misfit && Instant::now() < until {
            let Some(api) = self.afresh().open_api(object.api_version()).await else {
                break;
            };
            let Some(schema) = api.of(object) else {
                backoff.pause(None).await;
                continue;
            };
            let (fitted, unknown) = schema.fit(object);
            let single = schema.without_repeats(&fitted);
            if single == *object {
                break;
            }
            for field in unknown {
                let text = format!("{object} has the unknown field {field}, which is left out");
                self.warnings.lock().add(text, None);
            }
            return Ok((api, fitted, single));
        }
        Err(refusal)
    }
}
