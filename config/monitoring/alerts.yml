# Alert rules for Prometheus. They expect the brokers to be scraped as the job `trunkline`.
groups:
  - name: trunkline
    rules:
      - alert: TrunklineDown
        expr: up{job="trunkline"} == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer."
      - alert: TrunklineNotReady
        expr: trunkline_ready == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has not caught up with its set. See `trunkline cluster status`."
      - alert: TrunklineNoMaster
        expr: sum by (job, set) (trunkline_master * on (job, instance) group_left (set) trunkline_set_info) == 0
        for: 30s
        labels: { severity: critical }
        annotations:
          summary: "Set {{ $labels.set }} has no master. See `trunkline cluster status`."
      - alert: TrunklineCannotCommit
        expr: trunkline_stalled == 1
        for: 30s
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} has too few replicas, and refuses writes. Start the missing ones."
      - alert: TrunklineUnderReplicated
        expr: trunkline_set_in_sync < trunkline_set_members
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Only {{ $value }} members keep up with {{ $labels.instance }}."
      - alert: TrunklineReplicaLag
        expr: trunkline_replica_lag_bytes > 1e9
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Node {{ $labels.node }} is {{ $value | humanize }}B behind its master."
      - alert: TrunklineLossyElection
        expr: trunkline_set_lossy_elections > trunkline_set_lossy_elections offset 1h
        labels: { severity: critical }
        annotations:
          summary: "The set of {{ $labels.instance }} had an election that may have lost records."
      - alert: TrunklineDiskFull
        expr: trunkline_disk_low == 1
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} refuses producers for space. Add some, trim topics, or lower their retention."
      - alert: TrunklineDiskFilling
        expr: >
          predict_linear(trunkline_disk_free_bytes[2h], 12 * 3600) < 0
          and trunkline_disk_free_bytes < 0.3 * trunkline_disk_size_bytes
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "The disk of {{ $labels.instance }} will be full within 12 hours."
      - alert: TrunklineDamage
        expr: increase(trunkline_damaged_reads_total[15m]) > 0 or trunkline_log_damaged_segments > 0
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} could not read part of its log. Its own log names the file."
      - alert: TrunklineSlowSync
        expr: histogram_quantile(0.99, rate(trunkline_fsync_seconds_bucket[5m])) > 0.25
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "One sync in a hundred on {{ $labels.instance }} takes over {{ $value | humanizeDuration }}."
      - alert: TrunklineCleanerBehind
        expr: trunkline_log_dead_bytes > trunkline_log_live_bytes and trunkline_log_dead_bytes > 1e10
        for: 2h
        labels: { severity: warning }
        annotations:
          summary: "Over half of the log of {{ $labels.instance }} is dead."
      - alert: TrunklineProducerStateFull
        expr: trunkline_producer_state_bytes > 0.9 * trunkline_producer_state_limit_bytes
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} will soon refuse new producers. See producer.state.max.bytes."
      - alert: TrunklineGroupLag
        expr: trunkline_group_lag_seconds > 900
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "The group {{ $labels.group }} is {{ $value | humanizeDuration }} behind."
