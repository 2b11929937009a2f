{{- if gt (int .Values.replicas) 1 -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "toolrein.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "toolrein.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "toolrein.selector" . | nindent 6 }}
{{- end }}
