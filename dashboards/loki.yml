# One process, with its data on disk. OTLP arrives at /otlp.
auth_enabled: false

server:
  http_listen_port: 3100
  log_level: warn

common:
  instance_addr: 127.0.0.1
  path_prefix: /loki
  replication_factor: 1
  ring:
    kvstore:
      store: inmemory
  storage:
    filesystem:
      chunks_directory: /loki/chunks
      rules_directory: /loki/rules

schema_config:
  configs:
    # OTLP attributes become structured metadata, which needs tsdb and v13.
    - from: "2025-01-01"
      store: tsdb
      object_store: filesystem
      schema: v13
      index:
        prefix: index_
        period: 24h

limits_config:
  allow_structured_metadata: true
  max_query_series: 20000 # spend by session has a series for each session; the default is 500
  retention_period: 360h
  reject_old_samples_max_age: 360h # records sent after an outage keep their times; the default is a week

ingester:
  # Or late records stay unseen until they are flushed. In one process, this overrides the
  # querier's query_ingesters_within. It needs the filesystem store.
  query_store_max_look_back_period: 360h

compactor:
  working_directory: /loki/compactor
  retention_enabled: true
  delete_request_store: filesystem

analytics:
  reporting_enabled: false
