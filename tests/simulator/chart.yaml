{{- define "pod" }}
  template:
    metadata: {labels: {app: {{ .app }}}}
    spec: {restartPolicy: {{ .restart }}, containers: [{name: c, image: simulated-{{ .image }}}]}
{{- end }}
{{- $name := .Release.Name }}
{{- $labels := printf "labels: {chart: %s}" .Chart.Name }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: SITE-{{ $name }}, {{ $labels }}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ $name }}-agent, {{ $labels }}}
spec:
  selector: {matchLabels: {app: {{ $name }}}}
  {{- template "pod" dict "app" $name "restart" "Always" "image" .Values.agent }}
{{- if .Values.daemon }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: {{ $name }}-daemon, {{ $labels }}}
spec:
  selector: {matchLabels: {app: daemon}}
  {{- with get (dict "rolling" "RollingUpdate" "on-delete" "OnDelete") .Values.strategy }}
  updateStrategy: {type: {{ . }}}
  {{- end }}
  {{- template "pod" dict "app" "daemon" "restart" "Always" "image" .Values.daemon }}
{{- end }}
{{- if ne .Values.map "off" }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ $name }}-map, {{ $labels }}}
data: {key: "{{ .Values.map }}"}
{{- end }}
{{- if eq .Values.claim "on" }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data, {{ $labels }}}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
{{- end }}
{{- if eq .Values.space "on" }}
---
apiVersion: v1
kind: Namespace
metadata: {name: SITE-space, {{ $labels }}}
{{- end }}
{{- if eq .Values.crd "on" }}
---
apiVersion: SITE.example.com/v1
kind: Pool
metadata: {name: {{ $name }}-pool, {{ $labels }}}
---
DEFINITION
{{- end }}
{{- if ne .Values.job "off" }}
---
apiVersion: batch/v1
kind: Job
metadata: {name: {{ $name }}-job, {{ $labels }}}
spec:
  backoffLimit: 0
  {{- template "pod" dict "app" "job" "restart" "Never" "image" .Values.job }}
{{- end }}
{{- if eq .Values.hook "twin" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-map
  annotations: {helm.sh/hook: "pre-upgrade,post-upgrade", helm.sh/hook-delete-policy: "before-hook-creation,hook-succeeded"}
{{- else if ne .Values.hook "off" }}
{{- $events := dict "good" "pre-install,post-upgrade,pre-delete" "bad-first" "pre-install,pre-upgrade" "bad-last" "post-install,post-upgrade" "bad-delete" "pre-delete" }}
---
apiVersion: batch/v1
kind: Job
metadata: {name: {{ $name }}-hook, annotations: {helm.sh/hook: "{{ get $events .Values.hook }}"}}
spec:
  backoffLimit: 0
  {{- template "pod" dict "app" "hook" "restart" "Never" "image" (eq .Values.hook "good" | ternary "good" "bad") }}
{{- end }}
