//! What every gRPC call has in common: it runs to its end, and its diagnostics outlive an error or a panic.

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock},
    time::Instant,
};

use parking_lot::Mutex;
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tonic::{Response, Status};

use super::{msgpack, panic, proto};
use crate::terraform::{
    Catalog, Context, Diagnostic, Identifier, Provider, Query, Schema, value::Value,
};

pub(super) type Reply<T> = Result<Response<T>, Status>;
type Queries<P> = BTreeMap<&'static str, Box<dyn Query<P>>>;

pub struct Service<P> {
    pub(super) shared: Arc<Shared<P>>,
    calls: TaskTracker,
}

pub(super) struct Shared<P> {
    pub catalog: Catalog<P>,
    pub provider: Mutex<Option<Arc<P>>>,
    pub cancel: CancellationToken,
}

/// One call, which keeps hold of its context so that warnings outlive an error or a panic.
pub(super) struct Call<P> {
    shared: Arc<Shared<P>>,
    context: OnceLock<Context<P>>,
}

impl<P> Call<P> {
    pub(super) fn catalog(&self) -> &Catalog<P> {
        &self.shared.catalog
    }

    /// The CLI stores the identity of each reply, so every reply about a resource repeats it.
    pub(super) fn identity(&self, type_name: &str, instance: &Value) -> Option<proto::Identity> {
        let identifier = self.catalog().identities.get(type_name)?;
        identifier.of(instance).map(Into::into)
    }

    pub(super) fn context(&self) -> Result<&Context<P>, Diagnostic> {
        let provider = self.shared.provider.lock().clone();
        let provider =
            provider.ok_or_else(|| Diagnostic::bug("The provider is not configured."))?;
        let cancel = self.shared.cancel.child_token();
        Ok(self.context.get_or_init(|| Context::new(provider, cancel)))
    }
}

impl<P: Provider> Service<P> {
    pub fn new(cancel: CancellationToken, calls: TaskTracker) -> Self {
        Self {
            shared: Arc::new(Shared {
                catalog: P::catalog(),
                provider: Mutex::default(),
                cancel,
            }),
            calls,
        }
    }

    /// Runs a handler to its end, even if the caller hangs up, and gathers its diagnostics.
    pub(super) async fn call<T, F>(
        &self,
        method: &'static str,
        type_name: String,
        handler: impl FnOnce(Arc<Call<P>>) -> F,
    ) -> (Option<T>, Vec<proto::Diagnostic>)
    where
        T: Send + 'static,
        F: Future<Output = Result<T, Diagnostic>> + Send + 'static,
    {
        let started = Instant::now();
        tracing::trace!(type_name, "{method} begins");
        let call = Arc::new(Call {
            shared: self.shared.clone(),
            context: OnceLock::new(),
        });
        let task = self.calls.spawn(panic::catch(handler(call.clone())));
        let result = task.await.map_err(Diagnostic::bug).flatten();
        tracing::debug!(type_name, took = ?started.elapsed(), "{method} ends");
        let context = Arc::into_inner(call).and_then(|call| call.context.into_inner());
        let mut diagnostics = context.map(Context::into_warnings).unwrap_or_default();
        let value = result.map_err(|error| diagnostics.push(error)).ok();
        (value, diagnostics.into_iter().map(Into::into).collect())
    }

    /// Runs a check, whose findings are the whole reply.
    pub(super) async fn verdict(
        &self,
        method: &'static str,
        type_name: String,
        check: impl FnOnce(&Shared<P>) -> Result<Vec<Diagnostic>, Diagnostic> + Send + 'static,
    ) -> Reply<proto::Verdict> {
        let handler = async |call: Arc<Call<P>>| check(&call.shared);
        let (found, mut diagnostics) = self.call(method, type_name, handler).await;
        diagnostics.extend(found.into_iter().flatten().map(Into::into));
        Ok(Response::new(proto::Verdict { diagnostics }))
    }

    pub(super) async fn validate_query(
        &self,
        method: &'static str,
        queries: fn(&Catalog<P>) -> &Queries<P>,
        request: proto::LookupRequest,
    ) -> Reply<proto::Verdict> {
        self.verdict(method, request.type_name.clone(), move |shared| {
            let query = find(queries(&shared.catalog), &request.type_name)?;
            Ok(query.validate(decode(request.config, query.schema())?))
        })
        .await
    }

    pub(super) async fn query(
        &self,
        method: &'static str,
        queries: fn(&Catalog<P>) -> &Queries<P>,
        request: proto::LookupRequest,
    ) -> (Option<proto::Encoded>, Vec<proto::Diagnostic>) {
        self.call(method, request.type_name.clone(), async move |call| {
            let query = find(queries(call.catalog()), &request.type_name)?;
            let config = decode(request.config, query.schema())?;
            Ok(query.read(call.context()?, config).await?.into())
        })
        .await
    }
}

pub(super) fn find<'a, T: ?Sized>(
    offered: &'a BTreeMap<&'static str, Box<T>>,
    type_name: &str,
) -> Result<&'a T, Diagnostic> {
    offered.get(type_name).map(Box::as_ref).ok_or_else(|| {
        Diagnostic::error(
            format!("Unknown type {type_name}"),
            "This release of the provider does not offer it.",
        )
    })
}

pub(super) fn decode(
    encoded: Option<proto::Encoded>,
    schema: &Schema,
) -> Result<Value, Diagnostic> {
    msgpack::decode(&encoded.unwrap_or_default().msgpack, &schema.to_type())
        .map_err(|error| Diagnostic::error("Cannot read a value", error.to_string()))
}

pub(super) fn identifier<'a, P>(
    catalog: &'a Catalog<P>,
    type_name: &str,
) -> Result<&'a Identifier, Diagnostic> {
    let identifier = catalog.identities.get(type_name);
    identifier.ok_or_else(|| Diagnostic::bug(format!("{type_name} has no identity.")))
}
