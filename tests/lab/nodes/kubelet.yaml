apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
clusterDNS: [10.96.0.10]
clusterDomain: cluster.local
# A node has no cgroups of its own, and may not tune the kernel.
featureGates: { KubeletInUserNamespace: true }
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
localStorageCapacityIsolation: false
makeIPTablesUtilChains: false
# Only the lab's own network reaches it.
authentication: { anonymous: { enabled: true }, webhook: { enabled: false } }
authorization: { mode: AlwaysAllow }
# The images cannot be pulled again, and the host's disk is not the node's concern.
imageGCHighThresholdPercent: 100
evictionHard: { memory.available: "0%" }
nodeStatusUpdateFrequency: 2s
nodeStatusReportFrequency: 5m
