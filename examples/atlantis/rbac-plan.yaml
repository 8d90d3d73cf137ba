# Plans classes and tenants in the namespace kaas, and releases in those tenants.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: kaas-plan
  namespace: kaas
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kaas-plan
  namespace: kaas
rules:
  - apiGroups:
      - cluster.x-k8s.io
      - bootstrap.cluster.x-k8s.io
      - controlplane.cluster.x-k8s.io
      - infrastructure.cluster.x-k8s.io
    resources: ["*"]
    verbs: [get, list]
  # Tenants' kubeconfigs, and any Secret or ConfigMap in `manifests`.
  - apiGroups: [""]
    resources: [secrets, configmaps]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kaas-plan
  namespace: kaas
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: kaas-plan }
subjects:
  - { kind: ServiceAccount, name: kaas-plan, namespace: kaas }
