# Each case has series that must fire beside series that must not. Samples are a minute apart.
rule_files: [../../dashboards/alerts.yml]

tests:
  - name: only an enforced budget that is nearly spent
    interval: 1m
    input_series:
      - {series: 'toolrein_budget_used_ratio{agent="a", limit="$20 a day", shadow="false"}', values: 0.5 0.95x5}
      - {series: 'toolrein_budget_used_ratio{limit="$90 a day", shadow="false"}', values: 0.5 1x5}
      - {series: 'toolrein_budget_used_ratio{agent="b", limit="$20 a day", shadow="false"}', values: 0.85x6}
      - {series: 'toolrein_budget_used_ratio{agent="c", limit="$20 a day", shadow="true"}', values: 1x6}
    alert_rule_test:
      - {eval_time: 1m, alertname: ToolreinBudgetNearlySpent}
      - eval_time: 3m
        alertname: ToolreinBudgetNearlySpent
        exp_alerts:
          - exp_labels: {severity: warning, agent: a, limit: $20 a day}
            exp_annotations: {summary: a has used 95% of $20 a day.}
          - exp_labels: {severity: warning, limit: $90 a day}
            exp_annotations: {summary: Everyone has used 100% of $90 a day.}

  - name: a spike, also with no history, but not a steady stream or a few
    interval: 1m
    input_series:
      - {series: 'toolrein_tool_calls_total{agent="spike", verdict="denied", shadow="false"}', values: 0+1x70 90+20x5}
      - {series: 'toolrein_tool_calls_total{agent="new", verdict="denied", shadow="false"}', values: _x71 0+20x5}
      - {series: 'toolrein_tool_calls_total{agent="steady", verdict="denied", shadow="false"}', values: 0+20x76}
      - {series: 'toolrein_tool_calls_total{agent="few", verdict="denied", shadow="false"}', values: 0x70 1+1x5}
      - {series: 'toolrein_tool_calls_total{agent="trial", verdict="denied", shadow="true"}', values: 0x70 20+20x5}
    alert_rule_test:
      - {eval_time: 70m, alertname: ToolreinRefusalSpike}
      - eval_time: 75m
        alertname: ToolreinRefusalSpike
        exp_alerts:
          - exp_labels: {severity: warning, agent: spike}
            exp_annotations:
              summary: Far more calls of spike are refused than usual. The governance dashboard names the rule.
          - exp_labels: {severity: warning, agent: new}
            exp_annotations:
              summary: Far more calls of new are refused than usual. The governance dashboard names the rule.

  - name: one loop of calls or of turns, until it is five minutes old
    interval: 1m
    input_series:
      - {series: 'toolrein_tool_calls_total{agent="a", reason="loop", shadow="false"}', values: 0 1x10}
      - {series: 'toolrein_request_refusals_total{agent="b", reason="loop", shadow="false"}', values: 0 1x10}
      - {series: 'toolrein_tool_calls_total{agent="c", reason="rate", shadow="false"}', values: 0 1x10}
    alert_rule_test:
      - eval_time: 2m
        alertname: ToolreinLoop
        exp_alerts:
          - {exp_labels: {severity: warning, agent: a}, exp_annotations: {summary: The loop breaker stopped a.}}
          - {exp_labels: {severity: warning, agent: b}, exp_annotations: {summary: The loop breaker stopped b.}}
      - {eval_time: 8m, alertname: ToolreinLoop}

  - name: an approval after a quarter of an hour, until it is decided
    interval: 1m
    input_series:
      - {series: toolrein_approvals_oldest_seconds, values: 0+60x20 0}
    alert_rule_test:
      - {eval_time: 14m, alertname: ToolreinApprovalWaiting}
      - eval_time: 20m
        alertname: ToolreinApprovalWaiting
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: A call has waited 20m 0s for a person. Run `toolrein approvals list`.}
      - {eval_time: 21m, alertname: ToolreinApprovalWaiting}

  - name: rules that stay broken, but not a slip that is mended at once
    interval: 1m
    input_series:
      - {series: toolrein_rules_valid, values: 1 0 1 0 0 0}
    alert_rule_test:
      - {eval_time: 1m, alertname: ToolreinRulesFailedToLoad}
      - eval_time: 5m
        alertname: ToolreinRulesFailedToLoad
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: The edited rules are broken, and the last good ones stay in force. Run `toolrein check`.

  - name: one failure of the store
    interval: 1m
    input_series:
      - {series: toolrein_store_failures_total, values: 0 0 0 1}
    alert_rule_test:
      - {eval_time: 2m, alertname: ToolreinAuditWriteFailing}
      - eval_time: 3m
        alertname: ToolreinAuditWriteFailing
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: The store is failing. A call that cannot be recorded is not released.}

  - name: an export that keeps failing, but not a receiver's restart
    interval: 1m
    input_series:
      - {series: 'toolrein_export_failures_total{signal="logs"}', values: 0+2x15}
      - {series: 'toolrein_export_failures_total{signal="traces"}', values: 0x9 3x6}
      - {series: 'toolrein_audit_export_backlog{instance="behind"}', values: 2000x15}
      - {series: 'toolrein_audit_export_backlog{instance="busy"}', values: 40x15}
    alert_rule_test:
      - eval_time: 12m
        alertname: ToolreinExportFailing
        exp_alerts:
          - exp_labels: {severity: warning, signal: logs}
            exp_annotations: {summary: The receiver of logs is not taking them.}
      - eval_time: 12m
        alertname: ToolreinAuditExportBehind
        exp_alerts:
          - exp_labels: {severity: warning, instance: behind}
            exp_annotations: {summary: 2000 audit records wait to be exported.}

  - name: a provider's failures, but not rare ones, our refusals or our store's
    interval: 1m
    input_series:
      - {series: 'toolrein_requests_total{provider="bad", status="200"}', values: 0+20x15}
      - {series: 'toolrein_requests_total{provider="bad", status="502", code="upstream_unreachable"}', values: 0+10x15}
      - {series: 'toolrein_requests_total{provider="bad", status="429", code="429"}', values: 0+5x15}
      - {series: 'toolrein_requests_total{provider="bad", status="200", code="upstream_dropped"}', values: 0+5x15}
      - {series: 'toolrein_requests_total{provider="good", status="200"}', values: 0+50x15}
      - {series: 'toolrein_requests_total{provider="good", status="500", code="500"}', values: 0+1x15}
      - {series: 'toolrein_requests_total{provider="good", status="403", code="budget"}', values: 0+50x15}
      - {series: 'toolrein_requests_total{provider="good", status="503", code="store_down"}', values: 0+50x15}
    alert_rule_test:
      - {eval_time: 3m, alertname: ToolreinUpstreamFailing}
      - eval_time: 12m
        alertname: ToolreinUpstreamFailing
        exp_alerts:
          - exp_labels: {severity: critical, provider: bad}
            exp_annotations: {summary: 50% of requests to bad fail.}

  - name: the proxy is down, but not the demo
    interval: 1m
    input_series:
      - {series: 'up{job="toolrein", instance="proxy"}', values: 0x5}
      - {series: 'up{job="toolrein-demo", instance="demo"}', values: 0x5}
    alert_rule_test:
      - eval_time: 3m
        alertname: ToolreinDown
        exp_alerts:
          - exp_labels: {severity: critical, job: toolrein, instance: proxy}
            exp_annotations: {summary: Prometheus cannot reach the proxy at proxy.}

  - name: nodes that were never started
    interval: 1m
    input_series:
      - {series: 'up{job="toolrein", instance="proxy"}', values: 1x10}
      - {series: 'up{job="toolrein-nodes", instance="node-a"}', values: 0x10}
      - {series: 'up{job="toolrein-nodes", instance="node-b"}', values: 0x10}
    alert_rule_test:
      - {eval_time: 10m, alertname: ToolreinDown}

  - name: a node that is down beside one that runs, and then both for an hour
    interval: 1m
    input_series:
      - {series: 'up{job="toolrein-nodes", instance="node-a"}', values: 1x10 0x70}
      - {series: 'up{job="toolrein-nodes", instance="node-b"}', values: 0x81}
    alert_rule_test:
      - eval_time: 5m
        alertname: ToolreinDown
        exp_alerts:
          - &node-b
            exp_labels: {severity: critical, job: toolrein-nodes, instance: node-b}
            exp_annotations: {summary: Prometheus cannot reach the proxy at node-b.}
      - eval_time: 20m
        alertname: ToolreinDown
        exp_alerts:
          - *node-b
          - exp_labels: {severity: critical, job: toolrein-nodes, instance: node-a}
            exp_annotations: {summary: Prometheus cannot reach the proxy at node-a.}
      - {eval_time: 80m, alertname: ToolreinDown}
