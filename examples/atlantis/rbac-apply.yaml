# Applies and destroys classes and tenants in the namespace kaas, and releases in those tenants.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: kaas-apply
  namespace: kaas
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kaas-apply
  namespace: kaas
rules:
  - apiGroups:
      - cluster.x-k8s.io
      - bootstrap.cluster.x-k8s.io
      - controlplane.cluster.x-k8s.io
      - infrastructure.cluster.x-k8s.io
    resources: ["*"]
    verbs: [get, list, watch, create, patch, delete]
  # Tenants' kubeconfigs, and any Secret or ConfigMap in `manifests`.
  - apiGroups: [""]
    resources: [secrets, configmaps]
    verbs: [get, list, watch, create, patch, delete]
  # One writer at a time.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, patch, delete]
  # Why a wait has not ended.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kaas-apply
  namespace: kaas
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: kaas-apply }
subjects:
  - { kind: ServiceAccount, name: kaas-apply, namespace: kaas }
