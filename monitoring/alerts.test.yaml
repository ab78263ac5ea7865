# promtool test rules monitoring/alerts.test.yaml
rule_files: [alerts.yaml]
evaluation_interval: 1m

tests:
  - name: fires when the last process is gone, not the first
    interval: 1m
    input_series:
      - series: up{job="tallyfold", instance="a"}
        values: 1x4 0x40
      - series: up{job="tallyfold", instance="b"}
        values: 1x19 0x25
    alert_rule_test:
      - { alertname: TallyfoldDown, eval_time: 22m, exp_alerts: [] }
      - alertname: TallyfoldDown
        eval_time: 30m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: No tallyfold process is answering
              description: Totals stand still. Bring one back before Kafka's retention deletes unread events.

  - name: fires when partitions stay stopped, summed over processes
    interval: 1m
    input_series:
      - series: tallyfold_stopped_partitions{instance="a", rollup="daily"}
        values: 0x9 1x20
      - series: tallyfold_stopped_partitions{instance="b", rollup="daily"}
        values: 0x9 2x20
      - series: tallyfold_stopped_partitions{instance="a", rollup="hourly"}
        values: 0x30
    alert_rule_test:
      - { alertname: TallyfoldRollupStopped, eval_time: 11m, exp_alerts: [] }
      - alertname: TallyfoldRollupStopped
        eval_time: 13m
        exp_alerts:
          - exp_labels: { severity: critical, rollup: daily }
            exp_annotations:
              summary: daily has stopped on 3 partitions
              description: Going on would give wrong totals. `tallyfold status` names the cause and the remedy.

  - name: fires when one process has a long outage, not a short one
    interval: 1m
    input_series:
      - series: tallyfold_service_up{instance="a", service="database"}
        values: 1 0 0 1x6 0x20
      - series: tallyfold_service_up{instance="b", service="database"}
        values: 1x30
      - series: tallyfold_service_up{instance="a", service="kafka"}
        values: 1x30
    alert_rule_test:
      - { alertname: TallyfoldServiceUnreachable, eval_time: 12m, exp_alerts: [] }
      - alertname: TallyfoldServiceUnreachable
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: critical, service: database }
            exp_annotations:
              summary: tallyfold cannot use its database
              description: It is down, lacks a topic or a right, or takes no writes. The log has the error; a restart does not help.

  - name: fires when any process stays behind
    interval: 1m
    input_series:
      - series: tallyfold_freshness_seconds{instance="a", rollup="daily"}
        values: 0+60x30
      - series: tallyfold_freshness_seconds{instance="b", rollup="daily"}
        values: 1x30
    alert_rule_test:
      - { alertname: TallyfoldTotalsStale, eval_time: 14m, exp_alerts: [] }
      - alertname: TallyfoldTotalsStale
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, rollup: daily }
            exp_annotations:
              summary: daily is 20m 0s behind
              description: Unless it is backfilling, look at flush time first, then add workers or processes.

  - name: fires when failures go on, not after one
    interval: 1m
    input_series:
      - series: tallyfold_flush_failures_total{rollup="daily"}
        values: 0+6x30
      - series: tallyfold_flush_failures_total{rollup="hourly"}
        values: 0x9 1x20
    alert_rule_test:
      - { alertname: TallyfoldFlushesFailing, eval_time: 9m, exp_alerts: [] }
      - alertname: TallyfoldFlushesFailing
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: warning, rollup: daily }
            exp_annotations:
              summary: Flushes of daily keep failing
              description: Nothing is lost while they are retried. The log has the database's error.

  - name: fires when over 1% are rejected, however many are filtered
    interval: 1m
    input_series:
      - series: tallyfold_events_total{rollup="daily", outcome="counted"}
        values: 0+95x30
      - series: tallyfold_events_total{rollup="daily", outcome="rejected"}
        values: 0+5x30
      - series: tallyfold_events_total{rollup="daily", outcome="filtered"}
        values: 0+9000x30
      - series: tallyfold_events_total{rollup="hourly", outcome="counted"}
        values: 0+1000x30
      - series: tallyfold_events_total{rollup="hourly", outcome="rejected"}
        values: 0+5x30
    alert_rule_test:
      - { alertname: TallyfoldEventsRejected, eval_time: 10m, exp_alerts: [] }
      - alertname: TallyfoldEventsRejected
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, rollup: daily }
            exp_annotations:
              summary: daily rejects 5% of its events
              description: See why with `tallyfold rejects list`, mend it, then run `tallyfold rejects retry`.

  - name: fires when a process is paused more often than not
    interval: 1m
    input_series:
      - series: tallyfold_paused_workers{instance="a"}
        values: 0x9 1x30
      - series: tallyfold_paused_workers{instance="b"}
        values: 0x20 1 1 0x18
    alert_rule_test:
      - { alertname: TallyfoldReadingPaused, eval_time: 20m, exp_alerts: [] }
      - alertname: TallyfoldReadingPaused
        eval_time: 30m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations:
              summary: a spends most of its time waiting for flushes
              description: The database is the bottleneck. Raise flush.max_memory, or group by fewer keys.

  - name: fires when repeat memory nears its budget; totals may fill theirs
    interval: 1m
    input_series:
      - series: tallyfold_memory_bytes{instance="a", budget="repeats"}
        values: 50x9 90x20
      - series: tallyfold_memory_limit_bytes{instance="a", budget="repeats"}
        values: 100x30
      - series: tallyfold_memory_bytes{instance="a", budget="totals"}
        values: 10x30
      - series: tallyfold_memory_limit_bytes{instance="a", budget="totals"}
        values: 10x30
    alert_rule_test:
      - { alertname: TallyfoldRepeatMemoryHigh, eval_time: 12m, exp_alerts: [] }
      - alertname: TallyfoldRepeatMemoryHigh
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, budget: repeats }
            exp_annotations:
              summary: Repeat memory on a is 90% full
              description: Rollups stop when it is full. Raise flush.max_repeat_memory, or add processes.
