{{/* A StatefulSet's name has at most 52 characters, as a label adds 11 to it. */}}
{{- define "toolrein.name" -}}
{{- $name := ternary .Release.Name (printf "%s-toolrein" .Release.Name) (contains "toolrein" .Release.Name) -}}
{{- $name | trunc 52 | trimSuffix "-" -}}
{{- end -}}

{{- define "toolrein.selector" -}}
app.kubernetes.io/name: toolrein
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "toolrein.labels" -}}
{{ include "toolrein.selector" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{/* Refuses values that would install, and then not do what they say. */}}
{{- define "toolrein.check" -}}
{{- $postgres := .Values.postgres -}}
{{- if not .Values.image -}}
  {{- fail "Set `image`. None is published: build the Dockerfile, and push it to your registry." -}}
{{- end -}}
{{- if $postgres.url -}}
  {{- if not (regexMatch "^(?i)postgres(ql)?://" $postgres.url) -}}
    {{- fail "`postgres.url` must begin with postgresql://." -}}
  {{- end -}}
  {{- if regexMatch "://[^/@]*:[^/]*@|[?&]password=" $postgres.url -}}
    {{- fail "`postgres.url` holds a password. Put it in a Secret, and name that in `postgres.password.name`." -}}
  {{- end -}}
  {{- if not $postgres.sharedSecret.name -}}
    {{- fail "PostgreSQL needs `postgres.sharedSecret.name`: a Secret that holds the output of `openssl rand -hex 32`." -}}
  {{- end -}}
{{- else if gt (int .Values.replicas) 1 -}}
  {{- fail "More than one replica needs `postgres.url`. On SQLite each would have its own limits, approvals and audit log." -}}
{{- else if or $postgres.password.name $postgres.sharedSecret.name -}}
  {{- fail "`postgres` names a Secret, but `postgres.url` is not set." -}}
{{- end -}}
{{- if and .Values.rules.files .Values.rules.existingConfigMap -}}
  {{- fail "Set `rules.files` or `rules.existingConfigMap`, not both." -}}
{{- end -}}
{{- range $name, $_ := .Values.rules.files -}}
  {{- if not (regexMatch "^(?i)[\\w-][\\w.-]*\\.(ya?ml|json)$" $name) -}}
    {{- fail (printf "`rules.files` has %q. A name ends in .yaml, .yml or .json, and has no folder." $name) -}}
  {{- end -}}
{{- end -}}
{{- if eq (int .Values.ports.proxy) (int .Values.ports.admin) -}}
  {{- fail "`ports.proxy` and `ports.admin` must differ." -}}
{{- end -}}
{{- range .Values.env -}}
  {{- if regexMatch "^(TOOLREIN_(RULES|STORE|HOST|PORT|ADMIN_PORT|WORKERS|SECRET|SECRET_FILE)|XDG_STATE_HOME)$" .name -}}
    {{- fail (printf "`env` cannot set %s, which the chart decides. See values.yaml." .name) -}}
  {{- else if hasPrefix "TOOLREIN_TLS_" .name -}}
    {{- fail (printf "`env` cannot set %s, since the probes speak plain HTTP. End TLS in front of the pod." .name) -}}
  {{- end -}}
{{- end -}}
{{- end -}}
