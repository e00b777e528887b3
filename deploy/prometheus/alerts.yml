# Takt's alerts. Each has an entry in docs/runbook.md and a test in alerts.test.yml.
#
# `team` says who can act: production or it. Gauges are taken with `max by`, since an asset that
# moves can show at two replicas for one scrape. Jobs in mode off or shadow call nobody to a machine.
groups:
  - name: takt-machines
    rules:
      - alert: TaktAlarm
        # The time of the alarm survives a restart, and needs no earlier scrape as a counter does.
        expr: |
          time() - max by (site, asset, takt_job) (takt_last_alarm_timestamp_seconds{takt_job!="control"}) < 300
          and on (site, asset, takt_job) takt_mode >= 2
        labels: {severity: critical, team: production}
        annotations:
          summary: "{{ $labels.asset }} has an alarm: {{ $labels.takt_job }}."
          runbook: docs/runbook.md#taktalarm

      - alert: TaktEventUnanswered
        expr: sum by (site, asset, takt_job) (increase(takt_unanswered_events_total[10m])) > 0
        labels: {severity: critical, team: production}
        annotations:
          summary: "{{ $labels.asset }} did not carry out what {{ $labels.takt_job }} asked of it."
          runbook: docs/runbook.md#takteventunanswered

      - alert: TaktOutOfTolerance
        expr: |
          max by (site, asset) (avg_over_time(takt_score{takt_job="control"}[2m])) > 1
          and on (site, asset) takt_score{takt_job="control"}
          and on (site, asset) takt_mode{takt_job="control"} >= 2
        for: 1m
        labels: {severity: critical, team: production}
        annotations:
          summary: "{{ $labels.asset }} is out of tolerance."
          runbook: docs/runbook.md#taktoutoftolerance

      - alert: TaktLowCapability
        expr: |
          max by (site, asset) (takt_cpk) < 1
          and on (site, asset) takt_mode{takt_job="control"} >= 2
        for: 15m
        labels: {severity: warning, team: production}
        annotations:
          summary: '{{ $labels.asset }} has a Cpk of {{ $value | printf "%.2f" }}.'
          runbook: docs/runbook.md#taktlowcapability

      - alert: TaktMachineSilent
        expr: |
          count by (site, asset) (takt_state == 4 and takt_mode >= 2)
        for: 5m
        labels: {severity: warning, team: production}
        annotations:
          summary: "{{ $labels.asset }} sends no readings."
          runbook: docs/runbook.md#taktmachinesilent

      - alert: TaktNotWatching
        expr: |
          max by (site, asset, takt_job) (takt_watching) == 0
          and on (site, asset, takt_job) takt_state < 4
          and on (site, asset, takt_job) takt_mode >= 2
        for: 15m
        labels: {severity: warning, team: production}
        annotations:
          summary: "{{ $labels.asset }} sends readings, but {{ $labels.takt_job }} is not watching it."
          runbook: docs/runbook.md#taktnotwatching

  - name: takt-pipeline
    rules:
      - alert: TaktJobsUnserved
        # With no bridge left, the number of jobs is remembered for a week.
        expr: |
          (max by (site) (takt_configured_jobs) or max by (site) (max_over_time(takt_configured_jobs[7d])))
          - (count by (site) (max by (site, asset, takt_job) (takt_state)) or 0 * max by (site) (max_over_time(takt_configured_jobs[7d])))
          > 0
        for: 1m
        labels: {severity: critical, team: it}
        annotations:
          summary: "No bridge serves {{ $value }} of the jobs of {{ $labels.site }}."
          runbook: docs/runbook.md#taktjobsunserved

      - alert: TaktStepsStalled
        expr: count by (site) (min by (site, asset, takt_job) (takt_state) == 5)
        for: 1m
        labels: {severity: critical, team: it}
        annotations:
          summary: "Nothing passes segment, score and decide for {{ $value }} of the jobs of {{ $labels.site }}."
          runbook: docs/runbook.md#taktstepsstalled

      - alert: TaktProcessDown
        # A target is Takt's if it ever gave takt_ready, whatever its scrape job is called.
        expr: |
          max by (site, job, instance) (max_over_time(takt_ready[7d]))
          and on (job, instance) up == 0
        for: 2m
        labels: {severity: warning, team: it}
        annotations:
          summary: "{{ $labels.instance }} does not answer."
          runbook: docs/runbook.md#taktprocessdown

      - alert: TaktProcessUnready
        expr: max by (site, job, instance) (takt_ready) == 0
        for: 2m
        labels: {severity: warning, team: it}
        annotations:
          summary: "{{ $labels.instance }} runs, but is not ready."
          runbook: docs/runbook.md#taktprocessunready

      - alert: TaktLagging
        expr: max by (site, takt_service) (takt_lag_seconds{takt_service!~"archive.*"}) > 2
        for: 2m
        labels: {severity: critical, team: it}
        annotations:
          summary: "{{ $labels.takt_service }} is {{ $value | humanizeDuration }} behind, so setpoints expire."
          runbook: docs/runbook.md#taktlagging

      - alert: TaktSetpointsDropped
        expr: sum by (site, outcome) (increase(takt_setpoints_total{outcome=~"expired|refused"}[10m])) > 0
        labels: {severity: critical, team: it}
        annotations:
          summary: "Setpoints of {{ $labels.site }} were not published: {{ $labels.outcome }}."
          runbook: docs/runbook.md#taktsetpointsdropped

      - alert: TaktSetpointsSlow
        expr: |
          histogram_quantile(0.99, sum by (site, takt_job, le) (rate(takt_setpoint_delay_seconds_bucket[5m]))) > 0.5
        for: 10m
        labels: {severity: warning, team: it}
        annotations:
          summary: "One in 100 setpoints of {{ $labels.takt_job }} takes more than 0.5 s."
          runbook: docs/runbook.md#taktsetpointsslow

      - alert: TaktRecordsLost
        expr: sum by (site, takt_service) (increase(takt_lost_records_total[30m])) > 0
        labels: {severity: critical, team: it}
        annotations:
          summary: "Records were removed from the log before {{ $labels.takt_service }} read them."
          runbook: docs/runbook.md#taktrecordslost

      - alert: TaktDeadLetters
        expr: sum by (site, takt_service) (increase(takt_dead_letters_total[15m])) > 0
        labels: {severity: warning, team: it}
        annotations:
          summary: "{{ $labels.takt_service }} could not use some messages."
          runbook: docs/runbook.md#taktdeadletters

  - name: takt-sources
    rules:
      - alert: TaktGaps
        # One gap is a restart of a device. Several are a fault.
        expr: sum by (site, asset) (increase(takt_gaps_total[30m])) > 2.5
        labels: {severity: warning, team: it}
        annotations:
          summary: "Readings of {{ $labels.asset }} are lost again and again."
          runbook: docs/runbook.md#taktgaps

      - alert: TaktClockSkew
        expr: max by (site, asset) (abs(takt_clock_skew_seconds)) > 1
        for: 15m
        labels: {severity: warning, team: it}
        annotations:
          summary: "The clock of {{ $labels.asset }} is off by {{ $value | humanizeDuration }}."
          runbook: docs/runbook.md#taktclockskew

      - alert: TaktSpoolFilling
        expr: max by (site, instance, source) (takt_edge_spool_bytes / takt_edge_spool_limit_bytes) > 0.5
        for: 1m
        labels: {severity: warning, team: it}
        annotations:
          summary: "The spool of {{ $labels.source }} is {{ $value | humanizePercentage }} full."
          runbook: docs/runbook.md#taktspoolfilling

  - name: takt-models
    rules:
      - alert: TaktModelDrift
        expr: |
          max by (site, asset, takt_job) (takt_input_drift) > 3
          and on (site, asset, takt_job) takt_watching == 1
          and on (site, asset, takt_job) takt_mode >= 2
        for: 1h
        labels: {severity: warning, team: production}
        annotations:
          summary: "What {{ $labels.takt_job }} reads on {{ $labels.asset }} is no longer what its model was trained on."
          runbook: docs/runbook.md#taktmodeldrift

      - alert: TaktModelNotTaken
        expr: |
          max by (site, asset, takt_job) (takt_model_pending) == 1
          or sum by (site, asset, takt_job) (increase(takt_model_refusals_total[1h])) > 0
        for: 15m
        labels: {severity: warning, team: it}
        annotations:
          summary: "{{ $labels.takt_job }} on {{ $labels.asset }} has not taken its new model or settings."
          runbook: docs/runbook.md#taktmodelnottaken

      - alert: TaktModelStoreDown
        expr: min by (site) (takt_model_store_up) == 0
        for: 10m
        labels: {severity: warning, team: it}
        annotations:
          summary: "A bridge of {{ $labels.site }} cannot use the model store."
          runbook: docs/runbook.md#taktmodelstoredown

  - name: takt-archive
    rules:
      - alert: TaktArchiveFailing
        expr: sum by (site, task) (increase(takt_archive_failures_total[10m])) > 0
        for: 15m
        labels: {severity: warning, team: it}
        annotations:
          summary: "The archive of {{ $labels.site }} keeps failing to {{ $labels.task }}."
          runbook: docs/runbook.md#taktarchivefailing

      - alert: TaktArchiveBehind
        # An archive that is down has no lag to show, so one that has gone counts too.
        expr: |
          count by (site) (takt_lag_seconds{takt_service=~"archive.*"} > 60)
          or (
            count by (site) (last_over_time(takt_lag_seconds{takt_service="archive-readings", partition="0"}[7d]))
            unless count by (site) (takt_lag_seconds{takt_service="archive-readings"})
          )
        for: 15m
        labels: {severity: warning, team: it}
        annotations:
          summary: "The archive of {{ $labels.site }} is behind, or not running."
          runbook: docs/runbook.md#taktarchivebehind

      - alert: TaktArchiveFull
        # Raw data gives way first, which is what `max_gb` is for.
        expr: |
          sum by (site) (increase(takt_archive_evicted_files_total{table!~"readings|inputs|checkpoints|dead_letters"}[1h])) > 0
        labels: {severity: critical, team: it}
        annotations:
          summary: "The archive of {{ $labels.site }} is so full that it removes results."
          runbook: docs/runbook.md#taktarchivefull
