{{- include "toolrein.check" . -}}
{{- $name := include "toolrein.name" . -}}
{{- $rules := .Values.rules.existingConfigMap | default (empty .Values.rules.files | ternary "" (printf "%s-rules" $name)) -}}
# A StatefulSet on both stores: each pod keeps its volume, and two pods never open one SQLite file.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "toolrein.labels" . | nindent 4 }}
spec:
  serviceName: {{ $name }}-admin
  replicas: {{ .Values.replicas }}
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "toolrein.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "toolrein.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations: {{- toYaml .Values.podAnnotations | nindent 8 }}
    spec:
      # After SIGTERM, open requests get 25 seconds. The other 10 are for their records and telemetry.
      terminationGracePeriodSeconds: {{ add .Values.preStopSeconds 35 }}
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- range $key := list "serviceAccountName" "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "initContainers" }}
      {{- with get $.Values $key }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      containers:
        - name: toolrein
          image: {{ .Values.image | quote }}
          imagePullPolicy: {{ .Values.imagePullPolicy }}
          args:
            - serve
            - "--host={{ .Values.host }}"
            - --port={{ .Values.ports.proxy }}
            - --admin-port={{ .Values.ports.admin }}
            - --workers={{ .Values.workers }}
          # The store and the rules are variables, so that commands under `kubectl exec` find them too.
          env:
            - name: TOOLREIN_STORE
              value: {{ .Values.postgres.url | default "/var/lib/toolrein/toolrein.db" | quote }}
            {{- if $rules }}
            - name: TOOLREIN_RULES
              value: /etc/toolrein
            {{- end }}
            {{- if .Values.postgres.url }}
            - name: XDG_STATE_HOME # the chain's head goes in /var/lib/toolrein
              value: /var/lib
            - name: TOOLREIN_SECRET
              valueFrom:
                secretKeyRef: {{- toYaml .Values.postgres.sharedSecret | nindent 18 }}
            {{- end }}
            {{- if .Values.postgres.password.name }}
            - name: PGPASSWORD
              valueFrom:
                secretKeyRef: {{- toYaml .Values.postgres.password | nindent 18 }}
            {{- end }}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- with .Values.envSecrets }}
          envFrom:
            {{- range . }}
            - secretRef: {name: {{ quote . }}}
            {{- end }}
          {{- end }}
          ports:
            - {name: proxy, containerPort: {{ .Values.ports.proxy }}}
            - {name: admin, containerPort: {{ .Values.ports.admin }}}
          startupProbe: # ten minutes, since an upgrade may migrate the store
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 2
            failureThreshold: 300
          livenessProbe: # not /readyz: a restart does not bring a database back
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe: # fails while the store is down, unless the rules have `without_store: text`
            httpGet: {path: /readyz, port: admin}
            timeoutSeconds: 6 # it may wait 5 seconds for the store's lock
          lifecycle:
            preStop:
              exec:
                command: [sleep, {{ .Values.preStopSeconds | quote }}]
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          resources: {{- toYaml .Values.resources | nindent 12 }}
          volumeMounts:
            - {name: state, mountPath: /var/lib/toolrein}
            - {name: tmp, mountPath: /tmp}
            {{- if $rules }}
            # The whole folder: a file that is mounted with subPath is never updated.
            - {name: rules, mountPath: /etc/toolrein, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - {name: tmp, emptyDir: {}}
        {{- if $rules }}
        - {name: rules, configMap: {name: {{ quote $rules }}}}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ .Values.storage.size | quote }}}
