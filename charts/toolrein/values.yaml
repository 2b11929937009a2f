# See docs/operate/kubernetes.md.

# Required. No image is published: build the Dockerfile, and name the result with its tag or digest.
image: ""
imagePullPolicy: IfNotPresent
imagePullSecrets: []

replicas: 1 # more than one needs `postgres`
workers: 1 # processes in each pod, at most one for each core
host: 0.0.0.0 # "::" in an IPv6 cluster
ports:
  proxy: 8484
  admin: 8485

# Give one of the two. With neither, the starter rules apply.
rules:
  files: {} # each file's name, with its text
  existingConfigMap: ""

# Existing Secrets. Each of their keys becomes a variable, such as the OPENAI_API_KEY that a rule names.
envSecrets: []
# More variables, as in a container's `env`.
env: []

# With no URL, the store is an SQLite file on the pod's volume.
postgres:
  url: "" # without the password, as in postgresql://toolrein@db/toolrein
  password: {name: "", key: password} # in an existing Secret
  sharedSecret: {name: "", key: secret} # in an existing Secret: `openssl rand -hex 32`

# Each pod's volume: the SQLite store, or on PostgreSQL the head of the audit chain. Fixed once installed.
storage:
  size: 10Gi
  className: ""

# How long a pod that is told to stop goes on serving, while the cluster takes it out of the Service.
preStopSeconds: 5

service:
  type: ClusterIP
  sessionAffinity: None # ClientIP keeps an MCP client on the pod that holds its session
  annotations: {}

serviceMonitor:
  enabled: false
  interval: 15s
  labels: {} # those that your Prometheus selects by

dashboards:
  enabled: false
  labels: {grafana_dashboard: "1"} # those that Grafana's sidecar selects by

resources:
  requests: {cpu: 250m, memory: 512Mi}

# The user is the Dockerfile's.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch # or each start would open the store's key to the group
  seccompProfile: {type: RuntimeDefault}

serviceAccountName: ""
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
initContainers: [] # one with `restartPolicy: Always` is a sidecar, such as the service of a check
extraVolumes: []
extraVolumeMounts: []
