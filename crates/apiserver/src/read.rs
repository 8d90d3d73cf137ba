//! Reading objects.

use manifest::{Json, Object, ObjectRef};
use serde_json::Value;

use super::{Endpoint, Error, Query, Session, request::Request};

const PAGE: &str = "500";
/// Parsed, 500 pods of a CNI take about 100 MB.
const POD_PAGE: &str = "100";

pub(super) struct Page {
    pub objects: Vec<Object>,
    /// The position of the next page, or empty.
    pub next: String,
    version: String,
}

impl Session {
    /// The object, or `None` if the API server itself says that it, or its kind, does not exist.
    /// It comes in another API version if the one asked for is no longer served.
    pub async fn get(&self, reference: &ObjectRef) -> Result<Option<Object>, Error> {
        let found = async {
            let endpoint = self
                .locate_any(&reference.api_version, &reference.kind)
                .await?;
            self.ask(&Request::about("read", &endpoint, reference)?)
                .await
        };
        absent_as_none(found.await.map(Object::from))
    }

    pub async fn list(&self, query: &Query) -> Result<Vec<Object>, Error> {
        let endpoint = self.locate_any(&query.api_version, &query.kind).await?;
        Ok(self.list_at(&endpoint, query, |object| object).await?.0)
    }

    /// The objects, each passed through `trim`, and the resource version to watch from.
    pub(super) async fn list_at(
        &self,
        endpoint: &Endpoint,
        query: &Query,
        trim: fn(Object) -> Object,
    ) -> Result<(Vec<Object>, String), Error> {
        let mut objects = Vec::new();
        let version = self.read_pages(endpoint, query, trim, &mut objects).await?;
        Ok((objects, version))
    }

    async fn read_pages(
        &self,
        endpoint: &Endpoint,
        query: &Query,
        trim: fn(Object) -> Object,
        objects: &mut Vec<Object>,
    ) -> Result<String, Error> {
        let mut next = String::new();
        loop {
            let page = match self.page(endpoint, query, &next).await {
                // The pages took so long that the first has been compacted.
                Err(error) if error.is(410) && !next.is_empty() => {
                    objects.clear();
                    next.clear();
                    continue;
                }
                other => other?,
            };
            objects.extend(page.objects.into_iter().map(trim));
            if page.next.is_empty() {
                return Ok(page.version);
            }
            next = page.next;
        }
    }

    /// The page at `position`, which is empty for the first.
    pub(super) async fn page(
        &self,
        endpoint: &Endpoint,
        query: &Query,
        position: &str,
    ) -> Result<Page, Error> {
        let limit = if query.kind == "Pod" { POD_PAGE } else { PAGE };
        let request = query.list(endpoint, &[("limit", limit), ("continue", position)])?;
        let mut list = self.ask(&request).await?;
        if !list.text("/kind").ends_with("List") {
            return Err(self.unreachable(&request.action, "the answer is not a list"));
        }
        let items = match list["items"].take() {
            Value::Array(items) => items,
            _ => Vec::new(),
        };
        Ok(Page {
            objects: items
                .into_iter()
                .map(|item| typed(item, endpoint))
                .collect(),
            next: list.text("/metadata/continue").to_owned(),
            version: list.text("/metadata/resourceVersion").to_owned(),
        })
    }
}

/// List items come without their kind, and partial ones with another.
pub(super) fn typed(item: Value, endpoint: &Endpoint) -> Object {
    let mut object = Object::from(item);
    object.set(&["apiVersion"], endpoint.api_version.as_str());
    object.set(&["kind"], endpoint.kind.as_str());
    object
}

pub(super) fn absent_as_none<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(error) if error.is(404) || error.is_unknown_kind() => Ok(None),
        other => other.map(Some),
    }
}
