# At the top of the repository. The workflow is defined on the server, in repos.yaml.
version: 3
parallel_plan: true
parallel_apply: true
projects:
  - name: tenants
    dir: tenants
    workflow: kaas
    autoplan:
      # A class is mostly YAML, which the default patterns leave out.
      when_modified: ["*.tf", "*.tfvars", "*.yaml", ".terraform.lock.hcl", "../modules/**"]
