apiVersion: cluster.x-k8s.io/v1beta2
kind: ClusterClass
metadata:
  name: kubeadm
spec:
  infrastructure:
    templateRef:
      apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
      kind: DevClusterTemplate
      name: cluster
  controlPlane:
    templateRef:
      apiVersion: controlplane.cluster.x-k8s.io/v1beta2
      kind: KubeadmControlPlaneTemplate
      name: control-plane
    machineInfrastructure:
      templateRef:
        apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
        kind: DevMachineTemplate
        name: control-plane-machine
  workers:
    machineDeployments:
      - class: default-worker
        bootstrap:
          templateRef:
            apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
            kind: KubeadmConfigTemplate
            name: worker
        infrastructure:
          templateRef:
            apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
            kind: DevMachineTemplate
            name: worker-machine
  variables:
    - name: controlPlaneHost
      required: true
      schema:
        openAPIV3Schema:
          type: string
          description: The address at which clients reach the API server.
    - name: ipV4Addresses
      required: true
      schema:
        openAPIV3Schema:
          type: array
          description: Address ranges for the machines. In-memory machines need none.
          items:
            type: string
    - name: maxPods
      required: false
      schema:
        openAPIV3Schema:
          type: string
          default: "110"
  patches:
    - name: certificate
      definitions:
        - selector:
            apiVersion: controlplane.cluster.x-k8s.io/v1beta2
            kind: KubeadmControlPlaneTemplate
            matchResources:
              controlPlane: true
          jsonPatches:
            - op: add
              path: /spec/template/spec/kubeadmConfigSpec/clusterConfiguration/apiServer/certSANs/-
              valueFrom:
                variable: controlPlaneHost
    - name: kubelet
      definitions:
        - selector:
            apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
            kind: KubeadmConfigTemplate
            matchResources:
              machineDeploymentClass:
                names: [default-worker]
          jsonPatches:
            - op: replace
              path: /spec/template/spec/joinConfiguration/nodeRegistration/kubeletExtraArgs
              valueFrom:
                template: '[{"name": "max-pods", "value": {{ quote .maxPods }}}]'
