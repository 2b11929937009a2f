{{- if .Values.rules.files -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "toolrein.name" . }}-rules
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "toolrein.labels" . | nindent 4 }}
data: {{- toYaml .Values.rules.files | nindent 2 }}
{{- end }}
