//! What tells the instances of each resource apart. States hold these, so they never change.

use manifest::{DnsLabel, DnsSubdomain, Id};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::terraform::Identity;

/// Of a class or a tenant.
#[derive(Deserialize, JsonSchema)]
pub struct Named {
    /// Its namespace in the management cluster.
    namespace: DnsLabel,
    /// Its name.
    name: DnsSubdomain,
}

impl Identity for Named {
    fn import_id(&self) -> String {
        Id::new(&self.namespace, &self.name).to_string()
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct ReleaseIn {
    /// The `id` of the tenant that it is in, if it is in one.
    pub tenant: Option<Id>,
    /// The release's namespace.
    namespace: DnsLabel,
    /// The release's name.
    name: DnsSubdomain,
}

impl ReleaseIn {
    pub fn id(&self) -> Id {
        Id::new(&self.namespace, &self.name)
    }
}

impl Identity for ReleaseIn {
    fn import_id(&self) -> String {
        match &self.tenant {
            Some(tenant) => format!("{tenant}/{}", self.id()),
            None => self.id().to_string(),
        }
    }
}

/// Of Cluster API's providers, of which a cluster has one set.
#[derive(Deserialize, JsonSchema)]
pub struct OnlyOne {
    /// Always `cluster-api`.
    id: String,
}

impl Identity for OnlyOne {
    fn import_id(&self) -> String {
        self.id.clone()
    }
}
