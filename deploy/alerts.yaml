# Alerting rules for Prometheus. List this file under rule_files.
groups:
  - name: jetbridge
    rules:
      # A bridge that is dead has no metrics, so these two go by their absence, under any job name.
      - alert: BridgeDown
        expr: up == 0 and on (job, instance) last_over_time(jetbridge_build_info[7d])
        for: 2m
        annotations:
          summary: The bridge at {{ $labels.instance }} does not answer, or refuses the key of Prometheus.
      - alert: NoBridgeRuns
        expr: group by (job) (last_over_time(jetbridge_build_info[1d])) unless on (job) jetbridge_build_info or absent(jetbridge_build_info)
        for: 2m
        annotations:
          summary: No bridge reports any metrics.
      - alert: BridgeUnready
        expr: jetbridge_ready == 0
        for: 2m
        annotations:
          summary: The bridge is not ready. /readyz and the log have the cause.
      - alert: StreamOutOfReach
        expr: jetbridge_stream_ready == 0
        for: 2m
        annotations:
          summary: Stream {{ $labels.stream }} is out of reach. The bridge stays ready while it follows another stream.
      - alert: StreamLostHistory
        expr: increase(jetbridge_truncated_total{cause=~"replaced|rolled_back"}[10m]) > 0
        annotations:
          summary: A stream was replaced or rolled back. Check fsync and the disks of NATS.
      - alert: RetentionTooShort
        expr: increase(jetbridge_truncated_total{cause="overtaken"}[10m]) > 0
        annotations:
          summary: Events are removed before connected subscribers read them.
      - alert: ProducerIsBroken
        expr: rate(jetbridge_topic_rejected_total[5m]) > 0
        for: 10m
        annotations:
          summary: Messages of topic {{ $labels.topic }} are rejected. /admin/rejected has the reasons.
      - alert: DeliveryIsSlow
        expr: histogram_quantile(0.99, rate(jetbridge_delivery_lag_seconds_bucket[5m])) > 1
        for: 5m
        annotations:
          summary: Over 1% of writes are more than a second behind the stream.
      - alert: CallersTurnedAway
        expr: rate(jetbridge_refusals_total{reason=~"limit_reached|unavailable"}[5m]) > 1
        for: 5m
        annotations:
          summary: Clients are refused with {{ $labels.reason }}. jetbridge connections has the details.
      - alert: RevocationsNotStored
        expr: jetbridge_revocations_unstored > 0
        for: 1m
        annotations:
          summary: Revocations are only in memory, so do not stop every bridge. With the cause storage_full, NATS has reached max_file_store.
      - alert: StateIsIncomplete
        expr: jetbridge_state_complete == 0
        for: 10m
        annotations:
          summary: The state of topic {{ $labels.topic }} is not loaded, or has missed events.
      - alert: PostgresUnready
        expr: jetbridge_postgres_ready == 0
        for: 2m
        annotations:
          summary: Postgres is down, no bridge relays, or a table does not fit its topic. The console has the cause.
      - alert: RelayIsBehind
        expr: jetbridge_outbox_age_seconds > 30
        for: 1m
        annotations:
          summary: Pages are {{ $value | humanizeDuration }} behind the database.
      - alert: PostgresRetainsMuchLog
        expr: jetbridge_postgres_retained_bytes > 2^32
        for: 5m
        annotations:
          summary: Postgres keeps {{ $value | humanize1024 }}B of log for a slot. At max_slot_wal_keep_size it gives the slot up.
      - alert: SlotIsIdle
        expr: jetbridge_postgres_idle_slots > 0
        for: 30m
        annotations:
          summary: No bridge follows one of the replication slots. Start its bridge, or drop the slot.
      - alert: RowsAreParked
        expr: jetbridge_outbox_parked > 0
        annotations:
          summary: Rows could not be published. The table jetbridge.parked has the reasons.
      - alert: FileDescriptorsLow
        expr: process_open_fds / process_max_fds > 0.7 and on (instance) jetbridge_ready
        annotations:
          summary: The bridge uses over 70% of its file descriptors.
