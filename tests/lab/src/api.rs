//! Kubernetes requests in plain JSON, with kinds resolved by discovery.

use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, bail};
use http::{Method, Request, header};
use http_body_util::BodyExt;
use kube::{
    api::ApiResource,
    config::{KubeConfigOptions, Kubeconfig},
};
use serde_json::{Value, json};

const JSON: &str = "application/json";
const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

/// A kind is `Pod`, `Cluster.cluster.x-k8s.io` or `apps/v1/Deployment`. An id is
/// `namespace/name`, or a name alone where there is no namespace.
#[derive(Clone)]
pub struct Api {
    pub client: kube::Client,
    served: Arc<Mutex<Vec<Served>>>,
}

#[derive(Clone)]
pub struct Served {
    pub resource: ApiResource,
    namespaced: bool,
}

impl Served {
    fn is(&self, kind: &str) -> bool {
        let resource = &self.resource;
        match (kind.rsplit_once('/'), kind.split_once('.')) {
            (Some((version, kind)), _) => version == resource.api_version && kind == resource.kind,
            (None, Some((kind, group))) => group == resource.group && kind == resource.kind,
            (None, None) => kind == resource.kind,
        }
    }

    fn collection(&self, namespace: &str) -> String {
        let ApiResource {
            group,
            api_version,
            plural,
            ..
        } = &self.resource;
        let root = if group.is_empty() { "api" } else { "apis" };
        if self.namespaced && !namespace.is_empty() {
            format!("/{root}/{api_version}/namespaces/{namespace}/{plural}")
        } else {
            format!("/{root}/{api_version}/{plural}")
        }
    }
}

impl Api {
    pub async fn new(kubeconfig: &str) -> Result<Self> {
        let kubeconfig = Kubeconfig::from_yaml(kubeconfig)?;
        let options = KubeConfigOptions::default();
        let mut config = kube::Config::from_custom_kubeconfig(kubeconfig, &options).await?;
        config.proxy_url = None;
        config.default_retry = false;
        Ok(Self {
            client: config.try_into()?,
            served: Arc::default(),
        })
    }

    /// The status code and body of any request. A body that is not JSON comes as a string.
    pub async fn send(
        &self,
        method: Method,
        path: &str,
        media_type: &str,
        body: &Value,
    ) -> Result<(u16, Value)> {
        let request = Request::builder().method(method).uri(path);
        let request = if body.is_null() {
            request.header(header::ACCEPT, media_type).body(Vec::new())
        } else {
            let request = request.header(header::CONTENT_TYPE, media_type);
            request.body(serde_json::to_vec(body)?)
        };
        let response = self.client.send(request?.map(Into::into)).await?;
        let code = response.status().as_u16();
        let bytes = response.into_body().collect().await?.to_bytes();
        let text = || String::from_utf8_lossy(&bytes).into();
        Ok((
            code,
            serde_json::from_slice(&bytes).unwrap_or_else(|_| text()),
        ))
    }

    async fn expect(&self, method: Method, path: &str, media: &str, body: &Value) -> Result<Value> {
        let found = self.find(method.clone(), path, media, body).await?;
        found.with_context(|| format!("{method} {path}: not found"))
    }

    async fn find(
        &self,
        method: Method,
        path: &str,
        media_type: &str,
        body: &Value,
    ) -> Result<Option<Value>> {
        match self.send(method.clone(), path, media_type, body).await? {
            (200..300, body) => Ok(Some(body)),
            (404, _) => Ok(None),
            (code, body) => bail!(
                "{method} {path}: {code} {}",
                body.get("message").unwrap_or(&body)
            ),
        }
    }

    pub async fn resolve(&self, kind: &str) -> Result<Served> {
        let known = || {
            self.served
                .lock()
                .unwrap()
                .iter()
                .find(|served| served.is(kind))
                .cloned()
        };
        if let Some(served) = known() {
            return Ok(served);
        }
        self.discover().await?;
        known().with_context(|| format!("{kind} is not served"))
    }

    /// Finds every kind, with the core group and preferred versions first.
    async fn discover(&self) -> Result<()> {
        let mut served = Vec::new();
        for root in ["/api", "/apis"] {
            let groups = self
                .expect(Method::GET, root, AGGREGATED, &Value::Null)
                .await?;
            for group in items(&groups["items"]) {
                for version in items(&group["versions"]) {
                    served.extend(items(&version["resources"]).iter().map(|resource| {
                        let kind = kube::api::GroupVersionKind::gvk(
                            name(group),
                            text(&version["version"]),
                            text(&resource["responseKind"]["kind"]),
                        );
                        let plural = text(&resource["resource"]);
                        Served {
                            resource: ApiResource::from_gvk_with_plural(&kind, plural),
                            namespaced: resource["scope"] == "Namespaced",
                        }
                    }));
                }
            }
        }
        *self.served.lock().unwrap() = served;
        Ok(())
    }

    async fn path(&self, kind: &str, id: &str) -> Result<String> {
        let (namespace, name) = id.split_once('/').unwrap_or(("default", id));
        let collection = self.resolve(kind).await?.collection(namespace);
        Ok(format!("{collection}/{name}"))
    }

    pub async fn get(&self, kind: &str, id: &str) -> Result<Option<Value>> {
        let path = self.path(kind, id).await?;
        self.find(Method::GET, &path, JSON, &Value::Null).await
    }

    pub async fn list(&self, kind: &str, namespace: &str, labels: &str) -> Result<Vec<Value>> {
        let collection = self.resolve(kind).await?.collection(namespace);
        let path = format!("{collection}?labelSelector={}", labels.replace(' ', "%20"));
        let list = self.expect(Method::GET, &path, JSON, &Value::Null).await?;
        Ok(items(&list["items"]).to_vec())
    }

    pub async fn create(&self, object: &Value) -> Result<Value> {
        let namespace = object["metadata"]["namespace"]
            .as_str()
            .unwrap_or("default");
        let collection = self.resolve(&kind(object)).await?.collection(namespace);
        let path = format!("{collection}?fieldManager=lab");
        self.expect(Method::POST, &path, JSON, object).await
    }

    pub async fn apply(&self, manager: &str, object: &Value) -> Result<Value> {
        let path = self.path(&kind(object), &id(object)).await?;
        let path = format!("{path}?fieldManager={manager}&force=true");
        self.expect(Method::PATCH, &path, "application/apply-patch+yaml", object)
            .await
    }

    /// A JSON merge patch, or a JSON patch if it is a list. `subresource` is empty or `/status`.
    pub async fn patch(
        &self,
        kind: &str,
        id: &str,
        subresource: &str,
        change: &Value,
    ) -> Result<Value> {
        let path = format!(
            "{}{subresource}?fieldManager=lab",
            self.path(kind, id).await?
        );
        let form = if change.is_array() { "json" } else { "merge" };
        let media_type = format!("application/{form}-patch+json");
        self.expect(Method::PATCH, &path, &media_type, change).await
    }

    /// Succeeds if the object is already gone.
    pub async fn delete(&self, kind: &str, id: &str) -> Result<()> {
        self.delete_with(kind, id, &json!({"propagationPolicy": "Background"}))
            .await
    }

    pub async fn delete_with(&self, kind: &str, id: &str, options: &Value) -> Result<()> {
        let path = self.path(kind, id).await?;
        self.find(Method::DELETE, &path, JSON, options)
            .await
            .map(drop)
    }
}

/// A string, or the empty one.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A list, or the empty one.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

pub fn id(object: &Value) -> String {
    match object["metadata"]["namespace"].as_str() {
        Some(namespace) => format!("{namespace}/{}", name(object)),
        None => name(object).to_owned(),
    }
}

pub fn kind(object: &Value) -> String {
    format!("{}/{}", text(&object["apiVersion"]), text(&object["kind"]))
}

pub fn is_deleting(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}

/// The status of a condition: `True`, `False`, `Unknown`, or empty if there is none.
pub fn condition<'a>(object: &'a Value, name: &str) -> &'a str {
    let conditions = items(&object["status"]["conditions"]);
    let found = conditions
        .iter()
        .find(|condition| condition["type"] == name);
    found.map_or("", |condition| text(&condition["status"]))
}

pub fn truth(holds: bool) -> &'static str {
    if holds { "True" } else { "False" }
}

pub fn now() -> String {
    jiff::Timestamp::now()
        .strftime("%Y-%m-%dT%H:%M:%SZ")
        .to_string()
}
