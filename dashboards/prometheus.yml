global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: toolrein
    static_configs:
      - targets: ["proxy:8485"]

  # Down unless the `nodes` profile runs. They alert only if one of them has answered in the last hour.
  - job_name: toolrein-nodes
    static_configs:
      - targets: ["node-a:8485", "node-b:8485"]

  # Down unless the `demo` profile runs. No alert minds that.
  - job_name: toolrein-demo
    static_configs:
      - targets: ["demo:8485"]
