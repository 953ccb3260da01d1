# Example Prometheus rules for `lag --watch` and `diagnose --watch`.
groups:
  - name: fetchscope
    rules:
      - alert: KafkaGroupLag
        expr: fetchscope_group_status{status="page"} == 1
        labels:
          severity: page
        annotations:
          summary: Group {{ $labels.group }} is over its threshold and is not draining.

      - alert: KafkaGroupLagUnknown
        expr: fetchscope_group_status{status="unknown"} == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The lag of group {{ $labels.group }} cannot be told; `fetchscope lag` says why.

      - alert: KafkaLagOnOneBroker
        expr: fetchscope_group_broker_suspect == 1 and on (cluster_id, group) fetchscope_group_backlog > 10000
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The lag of group {{ $labels.group }} sits on broker {{ $labels.broker }}.

      - alert: KafkaBrokerSuspect
        expr: max by (cluster_id, broker) (fetchscope_broker_suspect) == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Several diagnoses in a row name broker {{ $labels.broker }}.

      - alert: KafkaBrokerEvent
        expr: time() - fetchscope_event_timestamp_seconds{broker!="", cause!~"joined|left"} < 300
        labels:
          severity: info
        annotations:
          summary: Broker {{ $labels.broker }} had an event ({{ $labels.cause }}) in the last five minutes.

      - alert: KafkaSlowFetches
        expr: >-
          histogram_quantile(0.99, sum by (cluster_id, broker, le)
            (rate(fetchscope_fetch_duration_seconds_bucket[10m]))) > 0.25
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The p99 of fetches from broker {{ $labels.broker }} is over 250 ms.

      - alert: FetchscopeCannotLogIn
        expr: increase(fetchscope_authentication_failures_total[10m]) > 0
        labels:
          severity: warning
        annotations:
          summary: The brokers turn the credentials or the certificate of fetchscope down.

      - alert: FetchscopeBlind
        expr: fetchscope_up == 0 or fetchscope_groups_missing == 1 or time() - fetchscope_lag_timestamp_seconds > 900
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: No fresh figures come from fetchscope.
