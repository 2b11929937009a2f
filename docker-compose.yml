# The proxy with Prometheus, Loki, Tempo and Grafana. See docs/observe/grafana.md.
name: toolrein

x-toolrein: &toolrein
  build: . # the image sets a non-root user and a health check
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-export: &export
  OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: http://tempo:4318/v1/traces
  OTEL_EXPORTER_OTLP_LOGS_ENDPOINT: http://loki:3100/otlp/v1/logs

x-node: &node
  <<: *toolrein
  profiles: [nodes]
  restart: unless-stopped
  depends_on:
    postgres: {condition: service_healthy}
  env_file:
    - path: .env
      required: false
  environment:
    <<: *export
    TOOLREIN_RULES: /app/rules
    TOOLREIN_STORE: postgresql://toolrein@postgres/toolrein
    TOOLREIN_SECRET: ${TOOLREIN_SECRET:-}
    PGPASSWORD: ${POSTGRES_PASSWORD:-}
    XDG_STATE_HOME: /var/lib # the audit log's head files go in /var/lib/toolrein

services:
  proxy:
    <<: *toolrein
    restart: unless-stopped
    ports:
      - 127.0.0.1:8484:8484
      - 127.0.0.1:8485:8485
    env_file:
      - path: .env # provider keys that the rules name in api_key_env
        required: false
    environment:
      <<: *export
      TOOLREIN_RULES: /app/rules
      TOOLREIN_STORE: /var/lib/toolrein/toolrein.db
    volumes:
      - ./rules:/app/rules:ro
      - state:/var/lib/toolrein

  # A second proxy with scripted agents. It has its own rules and store, and gets no provider key.
  demo:
    <<: *toolrein
    profiles: [demo]
    command: [demo, --traffic, --host, 0.0.0.0]
    environment:
      <<: *export
      OTEL_SERVICE_NAME: toolrein-demo # keeps its records and traces apart from real ones
      TMPDIR: /var/lib/toolrein # its store grows, so it goes on disk and not in memory
    volumes:
      - demo:/var/lib/toolrein

  # Two nodes on one database. See docs/operate/postgres.md.
  node-a:
    <<: *node
    ports: ["127.0.0.1:8494:8484", "127.0.0.1:8495:8485"]
    volumes: ["./rules:/app/rules:ro", "node-a:/var/lib/toolrein"]

  node-b:
    <<: *node
    ports: ["127.0.0.1:8496:8484", "127.0.0.1:8497:8485"]
    volumes: ["./rules:/app/rules:ro", "node-b:/var/lib/toolrein"]

  postgres:
    image: postgres:17.6
    profiles: [nodes]
    restart: unless-stopped
    environment:
      POSTGRES_USER: toolrein
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, toolrein]
      interval: 2s
      retries: 30

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --enable-feature=exemplar-storage
    ports:
      - 127.0.0.1:9090:9090
    volumes:
      - ./dashboards/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./dashboards/alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus
    healthcheck:
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:9090/-/ready"]
      interval: 10s

  # These health checks need busybox, which Loki drops in 3.5.8 and Tempo during 2.9.
  loki:
    image: grafana/loki:3.5.3
    restart: unless-stopped
    command: [-config.file=/etc/loki/loki.yml]
    volumes:
      - ./dashboards/loki.yml:/etc/loki/loki.yml:ro
      - loki:/loki
    healthcheck:
      test: [CMD, /busybox/wget, -q, --spider, "http://127.0.0.1:3100/ready"]
      interval: 10s
      start_period: 60s

  tempo:
    image: grafana/tempo:2.8.2
    restart: unless-stopped
    command: [-config.file=/etc/tempo.yml]
    volumes:
      - ./dashboards/tempo.yml:/etc/tempo.yml:ro
      - tempo:/var/tempo
    healthcheck:
      test: [CMD, /busybox/wget, -q, --spider, "http://127.0.0.1:3200/ready"]
      interval: 10s
      start_period: 60s

  grafana:
    image: grafana/grafana:12.1.1
    restart: unless-stopped
    depends_on: [prometheus, loki, tempo]
    ports:
      - 127.0.0.1:3000:3000
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:-admin}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/overview.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    volumes:
      - ./dashboards/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./dashboards/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./dashboards/grafana:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    healthcheck:
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:3000/api/health"]
      interval: 10s
      start_period: 60s

volumes:
  state:
  demo:
  node-a:
  node-b:
  postgres:
  prometheus:
  loki:
  tempo:
  grafana:
