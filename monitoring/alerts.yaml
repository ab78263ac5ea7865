groups:
  - name: tallyfold
    rules:
      - alert: TallyfoldDown
        expr: absent(up{job="tallyfold"} == 1)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "No tallyfold process is answering"
          description: Totals stand still. Bring one back before Kafka's retention deletes unread events.
      - alert: TallyfoldRollupStopped
        expr: sum by (namespace, job, rollup) (tallyfold_stopped_partitions) > 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.rollup }} has stopped on {{ $value }} partitions"
          description: Going on would give wrong totals. `tallyfold status` names the cause and the remedy.
      - alert: TallyfoldServiceUnreachable
        expr: min by (namespace, job, service) (tallyfold_service_up) == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "tallyfold cannot use its {{ $labels.service }}"
          description: It is down, lacks a topic or a right, or takes no writes. The log has the error; a restart does not help.
      - alert: TallyfoldTotalsStale
        expr: max by (namespace, job, rollup) (tallyfold_freshness_seconds) > 300
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.rollup }} is {{ $value | humanizeDuration }} behind"
          description: Unless it is backfilling, look at flush time first, then add workers or processes.
      - alert: TallyfoldFlushesFailing
        expr: sum by (namespace, job, rollup) (rate(tallyfold_flush_failures_total[5m])) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Flushes of {{ $labels.rollup }} keep failing"
          description: Nothing is lost while they are retried. The log has the database's error.
      - alert: TallyfoldEventsRejected
        expr: |-
          sum by (namespace, job, rollup) (rate(tallyfold_events_total{outcome="rejected"}[10m]))
            / sum by (namespace, job, rollup) (rate(tallyfold_events_total{outcome!="filtered"}[10m]))
            > 0.01
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.rollup }} rejects {{ $value | humanizePercentage }} of its events"
          description: See why with `tallyfold rejects list`, mend it, then run `tallyfold rejects retry`.
      - alert: TallyfoldReadingPaused
        expr: avg_over_time(tallyfold_paused_workers[10m]) > 0.5
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} spends most of its time waiting for flushes"
          description: The database is the bottleneck. Raise flush.max_memory, or group by fewer keys.
      - alert: TallyfoldRepeatMemoryHigh
        expr: tallyfold_memory_bytes{budget="repeats"} / tallyfold_memory_limit_bytes > 0.8
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Repeat memory on {{ $labels.instance }} is {{ $value | humanizePercentage }} full"
          description: Rollups stop when it is full. Raise flush.max_repeat_memory, or add processes.
