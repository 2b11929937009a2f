{{- if .Values.dashboards.enabled }}
{{- range $path, $_ := .Files.Glob "dashboards/*.json" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "toolrein.name" $ }}-dashboard-{{ base $path | trimSuffix ".json" }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- merge (include "toolrein.labels" $ | fromYaml) $.Values.dashboards.labels | toYaml | nindent 4 }}
data:
  {{- /* Grafana's sidecar writes everyone's files into one folder, so the name has a prefix. */}}
  toolrein-{{ base $path }}: {{ $.Files.Get $path | quote }}
{{- else }}
{{- fail "The chart has no dashboards. Its `dashboards` is a link to dashboards/grafana: use a checkout with links, or `helm package`." }}
{{- end }}
{{- end }}
