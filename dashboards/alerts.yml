# Prometheus alerting rules. Their cases are in tests/observability/alerts.test.yml.
groups:
  - name: toolrein
    rules:
      - alert: ToolreinBudgetNearlySpent
        expr: max by (job, agent, limit) (toolrein_budget_used_ratio{shadow="false"}) >= 0.9
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: '{{ or $labels.agent "Everyone" }} has used {{ $value | humanizePercentage }} of {{ $labels.limit }}.'

      # Ten or more in five minutes, and at least three times the pace of the hour before.
      - alert: ToolreinRefusalSpike
        expr: |
          sum by (job, agent) (increase(toolrein_tool_calls_total{verdict="denied", shadow="false"}[5m])) >= 10
          unless
          sum by (job, agent) (rate(toolrein_tool_calls_total{verdict="denied", shadow="false"}[5m]))
            < 3 * sum by (job, agent) (rate(toolrein_tool_calls_total{verdict="denied", shadow="false"}[1h] offset 5m))
        labels: {severity: warning}
        annotations:
          summary: Far more calls of {{ $labels.agent }} are refused than usual. The governance dashboard names the rule.

      - alert: ToolreinLoop
        expr: |
          sum by (job, agent, task) (increase(toolrein_tool_calls_total{reason="loop", shadow="false"}[5m])) > 0
          or
          sum by (job, agent, task) (increase(toolrein_request_refusals_total{reason="loop", shadow="false"}[5m])) > 0
        labels: {severity: warning}
        annotations:
          summary: The loop breaker stopped {{ $labels.agent }}.

      - alert: ToolreinApprovalWaiting
        expr: max by (job) (toolrein_approvals_oldest_seconds) > 900
        labels: {severity: warning}
        annotations:
          summary: A call has waited {{ $value | humanizeDuration }} for a person. Run `toolrein approvals list`.

      - alert: ToolreinRulesFailedToLoad
        expr: toolrein_rules_valid == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The edited rules are broken, and the last good ones stay in force. Run `toolrein check`.

      - alert: ToolreinAuditWriteFailing
        expr: increase(toolrein_store_failures_total[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: The store is failing. A call that cannot be recorded is not released.

      - alert: ToolreinExportFailing
        expr: increase(toolrein_export_failures_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The receiver of {{ $labels.signal }} is not taking them.

      - alert: ToolreinAuditExportBehind
        expr: toolrein_audit_export_backlog > 1000
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} audit records wait to be exported."

      # An error in the middle of a stream has an upstream_ code, whatever its status.
      - alert: ToolreinUpstreamFailing
        expr: |
          sum by (job, provider) (
            rate(toolrein_requests_total{status=~"429|5..", code!~"store_down|internal_error|overloaded"}[5m])
            or rate(toolrein_requests_total{code=~"upstream_.+"}[5m])
          )
          / sum by (job, provider) (rate(toolrein_requests_total[5m])) > 0.1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests to {{ $labels.provider }} fail."

      # The nodes are optional, so they are missed only while one of them has answered in the last hour.
      - alert: ToolreinDown
        expr: |
          up{job="toolrein"} == 0
          or
          (up{job="toolrein-nodes"} == 0 and on (job) max_over_time(up{job="toolrein-nodes"}[1h]) == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Prometheus cannot reach the proxy at {{ $labels.instance }}.
