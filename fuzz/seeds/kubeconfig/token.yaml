apiVersion: v1
kind: Config
current-context: a
contexts:
- {name: a, context: {cluster: c, user: u, namespace: n}}
clusters:
- name: c
  cluster: {server: "https://[::1]:6443/k8s", certificate-authority-data: YQ==, tls-server-name: kubernetes, proxy-url: "socks5://localhost:1", insecure-skip-tls-verify: false}
users:
- name: u
  user: {token: t, client-certificate-data: YQ==, client-key-data: YQ==, as: other, as-groups: [g], as-user-extra: {k: [v]}}
