//! Writing objects. A reply can be lost after its write has landed, so each write is safe to repeat.

use http::Method;
use manifest::{Object, ObjectRef};
use serde_json::{Value, json};

use super::{
    Error, Session, exchange::Backoff, query::METADATA, read::absent_as_none, request::Request,
};

const JSON: &str = "application/json";

pub enum Created {
    New(Object),
    /// It was there already. That may be this very write, if its first reply was lost.
    Exists(Object),
}

pub enum Patch {
    /// RFC 7386. A `metadata.uid` or `metadata.resourceVersion` in it is a precondition.
    Merge(Value),
    /// For built-in kinds only. On maps it does what a merge does, and costs the server less.
    Strategic(Value),
    /// RFC 6902.
    Json(Value),
}

/// What happens to a deleted object's dependents. Foreground deletion is not offered: it wedges a Cluster.
#[derive(Clone, Copy, Debug, Default)]
pub enum Propagation {
    #[default]
    Background,
    Orphan,
}

/// Preconditions and options of a delete.
#[derive(Clone, Copy, Debug, Default)]
pub struct Deletion<'a> {
    pub uid: Option<&'a str>,
    pub resource_version: Option<&'a str>,
    pub propagation: Propagation,
}

impl<'a> Deletion<'a> {
    /// Deletes this very object, and not a later one of the same name.
    pub fn of(object: &'a Object) -> Self {
        Self {
            uid: Some(object.uid()),
            ..Self::default()
        }
    }
}

impl Session {
    /// Applies server-side, taking over any field that another manager holds.
    pub async fn apply(&self, object: &Object, manager: &str) -> Result<Object, Error> {
        let parameters = [("fieldManager", manager), ("force", "true")];
        let request = self.application("apply", object, &parameters).await?;
        let reply = self.send(&request).await;
        reply.map(Object::from).map_err(|error| error.about(object))
    }

    /// What [`Self::apply`] would store. It needs the same permission.
    pub async fn dry_run(&self, object: &Object, manager: &str) -> Result<Object, Error> {
        let parameters = [
            ("fieldManager", manager),
            ("force", "true"),
            ("dryRun", "All"),
        ];
        let request = self.application("dry-run", object, &parameters).await?;
        let reply = self.ask(&request).await;
        let stored = Object::from(reply.map_err(|error| error.about(object))?);
        // Only an object that exists has a version.
        if stored.resource_version().is_empty() {
            self.note_absent(&object.reference()).await?;
        }
        Ok(stored)
    }

    async fn application(
        &self,
        verb: &str,
        object: &Object,
        parameters: &[(&str, &str)],
    ) -> Result<Request, Error> {
        let endpoint = self.locate(object.api_version(), object.kind()).await?;
        let request = Request::about(verb, &endpoint, &object.reference())?;
        Ok(request.writing(
            Method::PATCH,
            parameters,
            "application/apply-patch+yaml",
            as_yaml(object.json()),
        ))
    }

    /// Replaces the whole object, if it still has the `resourceVersion` that `object` names.
    pub(super) async fn replace(&self, object: &Object, manager: &str) -> Result<Object, Error> {
        let endpoint = self.locate(object.api_version(), object.kind()).await?;
        let request = Request::about("replace", &endpoint, &object.reference())?;
        let request = request.writing(
            Method::PUT,
            &[("fieldManager", manager)],
            JSON,
            object.json().to_string(),
        );
        self.send(&request).await.map(Object::from)
    }

    fn reply_format(&self) -> &'static str {
        if self.is_metadata_only {
            METADATA
        } else {
            JSON
        }
    }

    /// Creates the object unless one of its name exists.
    pub async fn create(&self, object: &Object, manager: &str) -> Result<Created, Error> {
        let endpoint = self.locate(object.api_version(), object.kind()).await?;
        let request = Request {
            kind: Some((endpoint.api_version.clone(), endpoint.kind.clone())),
            accept: self.reply_format(),
            ..Request::get(
                format!("create {object}"),
                endpoint.collection(object.namespace())?,
            )
        };
        let request = request.writing(
            Method::POST,
            &[("fieldManager", manager)],
            JSON,
            object.json().to_string(),
        );
        let mut backoff = Backoff::default();
        loop {
            match self.send(&request).await {
                Ok(created) => return Ok(Created::New(created.into())),
                Err(error) if error.is(409) => match self.get(&object.reference()).await? {
                    Some(existing) => return Ok(Created::Exists(existing)),
                    None => backoff.pause(None).await,
                },
                Err(error) => return Err(error),
            }
        }
    }

    /// Patches the object, or returns `None` if it does not exist.
    pub async fn patch(
        &self,
        reference: &ObjectRef,
        patch: &Patch,
        manager: &str,
    ) -> Result<Option<Object>, Error> {
        let (content_type, content) = match patch {
            Patch::Merge(content) => ("application/merge-patch+json", content),
            Patch::Strategic(content) => ("application/strategic-merge-patch+json", content),
            Patch::Json(content) => ("application/json-patch+json", content),
        };
        let endpoint = self.locate(&reference.api_version, &reference.kind).await?;
        let request = Request {
            accept: self.reply_format(),
            ..Request::about("patch", &endpoint, reference)?
        };
        let request = request.writing(
            Method::PATCH,
            &[("fieldManager", manager)],
            content_type,
            content.to_string(),
        );
        absent_as_none(self.send(&request).await.map(Object::from))
    }

    /// Asks for the object's deletion, and returns whether it lingers, as one with finalizers does.
    /// An object that is absent, or that no longer meets the preconditions, is left alone.
    pub async fn delete(
        &self,
        reference: &ObjectRef,
        deletion: Deletion<'_>,
    ) -> Result<bool, Error> {
        match self.try_delete(reference, deletion).await {
            Err(error) if error.is(409) => Ok(false),
            other => other,
        }
    }

    /// As [`Self::delete`], but a precondition that is not met is an error with the code 409.
    pub(super) async fn try_delete(
        &self,
        reference: &ObjectRef,
        deletion: Deletion<'_>,
    ) -> Result<bool, Error> {
        let options = json!({
            "apiVersion": "v1", "kind": "DeleteOptions",
            "propagationPolicy": match deletion.propagation {
                Propagation::Background => "Background",
                Propagation::Orphan => "Orphan",
            },
            "preconditions": {"uid": deletion.uid, "resourceVersion": deletion.resource_version},
        });
        let deleted = async {
            let endpoint = self
                .locate_any(&reference.api_version, &reference.kind)
                .await?;
            let request = Request::about("delete", &endpoint, reference)?;
            self.send(&request.writing(Method::DELETE, &[], JSON, options.to_string()))
                .await
        };
        let reply = absent_as_none(deleted.await)?;
        Ok(reply.is_some_and(|reply| Object::from(reply).is_terminating()))
    }

    /// Creates the namespace if it is missing. One that exists takes no right to create namespaces.
    pub async fn ensure_namespace(&self, name: &str, manager: &str) -> Result<(), Error> {
        if self.get(&ObjectRef::namespace(name)).await?.is_none() {
            let namespace =
                json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
            self.create(&namespace.into(), manager).await?;
        }
        Ok(())
    }
}

/// JSON that means the same to the YAML parser behind server-side apply, which refuses some raw
/// characters and reads others as line breaks.
fn as_yaml(value: &Value) -> String {
    let json = value.to_string();
    let is_special = |c: char| {
        matches!(
            c,
            '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}'
        )
    };
    if !json.contains(is_special) {
        return json;
    }
    let escape = |c: char| {
        if is_special(c) {
            format!("\\u{:04x}", u32::from(c))
        } else {
            c.to_string()
        }
    };
    json.chars().map(escape).collect()
}
