apiVersion: v1
kind: Service
metadata:
  name: {{ include "toolrein.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "toolrein.labels" . | nindent 4 }}
  annotations: {{- toYaml .Values.service.annotations | nindent 4 }}
spec:
  type: {{ .Values.service.type }}
  sessionAffinity: {{ .Values.service.sessionAffinity | default "None" }}
  selector: {{- include "toolrein.selector" . | nindent 4 }}
  ports:
    - {name: http, port: {{ .Values.ports.proxy }}, targetPort: proxy}
---
# Apart from the proxy's, so that a load balancer for agents does not expose /metrics.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "toolrein.name" . }}-admin
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "toolrein.labels" . | nindent 4 }}
    app.kubernetes.io/component: admin
spec:
  clusterIP: None
  selector: {{- include "toolrein.selector" . | nindent 4 }}
  ports:
    - {name: http, port: {{ .Values.ports.admin }}, targetPort: admin}
