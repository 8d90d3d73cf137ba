# Like Flannel's, this agent has no probe. Like some others, it removes its configuration when it is stopped.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Values.name | default .Release.Name }}
spec:
  selector:
    matchLabels: {app: {{ .Release.Name }}}
  template:
    metadata:
      labels: {app: {{ .Release.Name }}, version: {{ .Values.version | quote }}}
    spec:
      hostNetwork: true
      nodeSelector: {kubernetes.io/os: {{ .Values.os }}}
      tolerations: [{operator: Exists}]
      volumes: [{name: config, hostPath: {path: /etc/cni/net.d}}]
      containers:
        - name: agent
          image: lab.invalid/busybox:1
          securityContext:
            capabilities: {add: [NET_ADMIN]}
          volumeMounts: [{name: config, mountPath: /config}]
          env:
            - name: NODE
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
          args:
            - -ec
            - |
              trap 'sleep 2; rm -f /config/10-lab.conf; exit' TERM
              {{- range (lookup "v1" "Node" "" "").items }}
              if [ "$NODE" = {{ .metadata.name }} ]; then
                echo '{"cniVersion": "0.4.0", "name": "lab", "type": "{{ $.Values.plugin }}",
                  "ipam": {"type": "host-local", "subnet": "{{ .spec.podCIDR }}", "routes": [{"dst": "0.0.0.0/0"}]}}' > /config/new
                mv /config/new /config/10-lab.conf
              else
                {{- if $.Values.routes }}
                ip route replace {{ .spec.podCIDR }} via {{ (first .status.addresses).address }}
                {{- else }}
                ip route del {{ .spec.podCIDR }} || true
                {{- end }}
              fi
              {{- end }}
              ({{ .Values.then }}) & wait $!
