//! One request to an API server, as a value.

use http::Method;
use manifest::ObjectRef;

use super::{Endpoint, Error};

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Request {
    /// Reads after "could not".
    pub action: String,
    pub method: Method,
    pub path: String,
    pub accept: &'static str,
    /// The content type and the content.
    pub body: Option<(&'static str, Vec<u8>)>,
    /// The API version and kind behind `path`, to tell a removed kind from a proxy's 404.
    pub kind: Option<(String, String)>,
    /// The object that it is about, if that is one.
    pub object: Option<ObjectRef>,
    /// There is another way to the same end, so a denial is final even from a server that is starting.
    pub is_shortcut: bool,
}

impl Request {
    pub fn get(action: impl Into<String>, path: impl Into<String>) -> Self {
        Self {
            action: action.into(),
            method: Method::GET,
            path: path.into(),
            accept: "application/json",
            body: None,
            kind: None,
            object: None,
            is_shortcut: false,
        }
    }

    pub fn about(verb: &str, endpoint: &Endpoint, reference: &ObjectRef) -> Result<Self, Error> {
        Ok(Self {
            kind: Some((endpoint.api_version.clone(), endpoint.kind.clone())),
            object: Some(reference.clone()),
            ..Self::get(
                format!("{verb} {reference}"),
                endpoint.object(&reference.namespace, &reference.name)?,
            )
        })
    }

    pub fn writing(
        self,
        method: Method,
        parameters: &[(&str, &str)],
        content_type: &'static str,
        content: String,
    ) -> Self {
        let query = url::form_urlencoded::Serializer::new(String::new())
            .extend_pairs(parameters)
            .finish();
        let path = if query.is_empty() {
            self.path
        } else {
            format!("{}?{query}", self.path)
        };
        Self {
            method,
            path,
            body: Some((content_type, content.into_bytes())),
            ..self
        }
    }
}
