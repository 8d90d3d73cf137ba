//! The order in which kinds are written and removed: Helm's, grouped into stages.

/// Kinds of one stage do not depend on each other, so they are written at once.
const STAGES: [&[&str]; 7] = [
    &["PriorityClass", "Namespace"],
    &[
        "NetworkPolicy",
        "ResourceQuota",
        "LimitRange",
        "PodSecurityPolicy",
        "PodDisruptionBudget",
        "ServiceAccount",
    ],
    // A token Secret is deleted again unless its ServiceAccount exists.
    &[
        "Secret",
        "SecretList",
        "ConfigMap",
        "StorageClass",
        "PersistentVolume",
        "PersistentVolumeClaim",
        "CustomResourceDefinition",
        "ClusterRole",
        "ClusterRoleList",
    ],
    &[
        "ClusterRoleBinding",
        "ClusterRoleBindingList",
        "Role",
        "RoleList",
    ],
    // A binding is checked against its role unless the writer may bind any.
    &["RoleBinding", "RoleBindingList", "Service"],
    &[
        "DaemonSet",
        "Pod",
        "ReplicationController",
        "ReplicaSet",
        "Deployment",
        "HorizontalPodAutoscaler",
        "StatefulSet",
        "Job",
        "CronJob",
        "IngressClass",
        "Ingress",
    ],
    &[
        "APIService",
        "MutatingWebhookConfiguration",
        "ValidatingWebhookConfiguration",
    ],
];

/// The place of `kind` in Helm's install order. Kinds that Helm does not list have none, and come last.
pub fn install_rank(kind: &str) -> Option<usize> {
    STAGES
        .iter()
        .copied()
        .flatten()
        .position(|listed| *listed == kind)
}

/// Groups items into stages, in install order. Removal goes through them backwards.
pub fn stages<T>(items: impl IntoIterator<Item = T>, kind: impl Fn(&T) -> &str) -> Vec<Vec<T>> {
    let mut stages: Vec<Vec<T>> = (0..=STAGES.len()).map(|_| Vec::new()).collect();
    for item in items {
        let stage = STAGES.iter().position(|kinds| kinds.contains(&kind(&item)));
        stages[stage.unwrap_or(STAGES.len())].push(item);
    }
    stages.retain(|stage| !stage.is_empty());
    stages
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_workload_needs_comes_in_earlier_stages() {
        let kinds = [
            "IPPool",
            "Deployment",
            "RoleBinding",
            "DaemonSet",
            "Role",
            "ConfigMap",
            "Namespace",
        ];
        assert_eq!(
            stages(kinds, |kind| kind),
            [
                &["Namespace"][..],
                &["ConfigMap"],
                &["Role"],
                &["RoleBinding"],
                &["Deployment", "DaemonSet"],
                &["IPPool"]
            ]
        );
    }
}
