# For the server's --repo-config. It stays out of the repository, where a pull request could edit it.
repos:
  - id: git.example.com/platform/clusters
    allowed_overrides: [workflow]
    allowed_workflows: [kaas]
    apply_requirements: [approved, undiverged]
workflows:
  kaas:
    plan:
      steps:
        - env: { name: KUBE_CONFIG_PATH, value: /etc/kaas/plan.kubeconfig }
        - init
        - plan
    apply:
      steps:
        - env: { name: KUBE_CONFIG_PATH, value: /etc/kaas/apply.kubeconfig }
        - apply
