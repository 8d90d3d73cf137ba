//! Which Clusters need a provider.

use capi::api::{CLUSTER_NAME, GROUP};
use manifest::{Json, Object};

use super::name::{Name, Role};

/// The `namespace/name` of each Cluster that would be left without its controller.
///
/// `crds` are the provider's, `objects` their objects, and `claims` all claims of IP addresses.
pub fn dependents(
    name: &Name,
    clusters: &[Object],
    crds: &[Object],
    objects: &[Object],
    claims: &[Object],
) -> Vec<String> {
    let is_own_pool = |claim: &&Object| {
        crds.iter().any(|crd| {
            crd.at("/spec/group") == claim.at("/spec/poolRef/apiGroup")
                && crd.at("/spec/names/kind") == claim.at("/spec/poolRef/kind")
        })
    };
    let parts: Vec<&Object> = objects
        .iter()
        .chain(claims.iter().filter(is_own_pool))
        .collect();
    let needs = |cluster: &&Object| {
        name.role == Role::Core || parts.iter().any(|part| is_part_of(part, cluster))
    };
    let id = |cluster: &Object| format!("{}/{}", cluster.namespace(), cluster.name());
    clusters.iter().filter(needs).map(id).collect()
}

fn is_part_of(part: &Object, cluster: &Object) -> bool {
    let mut owners = part.items("/metadata/ownerReferences").iter();
    part.namespace() == cluster.namespace()
        && (part.label(CLUSTER_NAME) == Some(cluster.name())
            || part.text("/spec/clusterName") == cluster.name()
            || owners.any(|owner| {
                owner["kind"] == "Cluster"
                    && owner["name"] == cluster.name()
                    && owner.text("/apiVersion").starts_with(GROUP)
            }))
}

#[cfg(test)]
mod tests {
    use super::{super::objects, *};

    #[test]
    fn a_cluster_needs_the_core_and_the_providers_of_its_parts() {
        let clusters = objects("metadata: {namespace: ns, name: a}");
        let crds = objects("spec: {group: g, names: {kind: Pool}}");
        let claim = |kind: &str| {
            format!(
                "{{metadata: {{namespace: ns}}, spec: {{clusterName: a, poolRef: {{apiGroup: g, kind: {kind}}}}}}}"
            )
        };
        for (label, own, claims, is_needed) in [
            ("cluster-api", "", String::new(), true),
            (
                "ipam-x",
                "metadata: {namespace: ns, name: template}",
                String::new(),
                false,
            ),
            (
                "ipam-x",
                "metadata: {namespace: ns, labels: {cluster.x-k8s.io/cluster-name: a}}",
                String::new(),
                true,
            ),
            (
                "ipam-x",
                "metadata: {namespace: ns, labels: {cluster.x-k8s.io/cluster-name: gone}}",
                String::new(),
                false,
            ),
            (
                "ipam-x",
                "metadata: {namespace: ns, ownerReferences: [{apiVersion: cluster.x-k8s.io/v1beta2, kind: Cluster, name: a}]}",
                String::new(),
                true,
            ),
            ("ipam-x", "", claim("Pool"), true),
            ("ipam-x", "", claim("OtherPool"), false),
        ] {
            let found = dependents(
                &Name::from_label(label),
                &clusters,
                &crds,
                &objects(own),
                &objects(&claims),
            );
            assert_eq!(found == ["ns/a"], is_needed, "{own} {claims}");
        }
    }
}
