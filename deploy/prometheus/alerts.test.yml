# promtool test rules alerts.test.yml
#
# Beside each series that must fire stands one that must not.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: an alarm before the first scrape fires once at two replicas, and ends; shadow and control stay quiet
    interval: 1m
    input_series:
      - {series: 'takt_last_alarm_timestamp_seconds{site="s", asset="lathe1", takt_job="breakage", instance="a"}', values: _ 50 stale}
      - {series: 'takt_last_alarm_timestamp_seconds{site="s", asset="lathe1", takt_job="breakage", instance="b"}', values: _ 50+0x9}
      - {series: 'takt_mode{site="s", asset="lathe1", takt_job="breakage", instance="b"}', values: 3+0x9}
      - {series: 'takt_last_alarm_timestamp_seconds{site="s", asset="lathe2", takt_job="breakage"}', values: _ 50+0x9}
      - {series: 'takt_mode{site="s", asset="lathe2", takt_job="breakage"}', values: 1+0x9}
      - {series: 'takt_last_alarm_timestamp_seconds{site="s", asset="maker1", takt_job="control"}', values: _ 50+0x9}
      - {series: 'takt_mode{site="s", asset="maker1", takt_job="control"}', values: 3+0x9}
    alert_rule_test:
      - eval_time: 1m
        alertname: TaktAlarm
        exp_alerts:
          - exp_labels: {site: s, asset: lathe1, takt_job: breakage, severity: critical, team: production}
            exp_annotations: {summary: "lathe1 has an alarm: breakage.", runbook: docs/runbook.md#taktalarm}
      - {eval_time: 6m, alertname: TaktAlarm}

  - name: the first unanswered event fires, and a restart does not
    interval: 1m
    input_series:
      - {series: 'takt_unanswered_events_total{site="s", asset="lathe1", takt_job="breakage"}', values: 0 0 1+0x20}
      - {series: 'takt_unanswered_events_total{site="s", asset="lathe2", takt_job="breakage"}', values: 4 4 0+0x20}
    alert_rule_test:
      - eval_time: 2m
        alertname: TaktEventUnanswered
        exp_alerts:
          - exp_labels: {site: s, asset: lathe1, takt_job: breakage, severity: critical, team: production}
            exp_annotations: {summary: lathe1 did not carry out what breakage asked of it., runbook: docs/runbook.md#takteventunanswered}
      - {eval_time: 15m, alertname: TaktEventUnanswered}

  - name: quality must be bad for a while, and a machine that has stopped is not out of tolerance
    interval: 1m
    input_series:
      - {series: 'takt_score{site="s", asset="maker1", takt_job="control"}', values: 1.4+0x4 stale}
      - {series: 'takt_score{site="s", asset="maker2", takt_job="control"}', values: 0.3 0.3 1.3 0.3+0x20}
      - {series: 'takt_cpk{site="s", asset="maker1"}', values: 1.2+0x20}
      - {series: 'takt_cpk{site="s", asset="maker2"}', values: 0.8+0x20}
      - {series: 'takt_mode{site="s", asset="maker1", takt_job="control"}', values: 3+0x20}
      - {series: 'takt_mode{site="s", asset="maker2", takt_job="control"}', values: 2+0x20}
    alert_rule_test:
      - eval_time: 3m
        alertname: TaktOutOfTolerance
        exp_alerts:
          - exp_labels: {site: s, asset: maker1, severity: critical, team: production}
            exp_annotations: {summary: maker1 is out of tolerance., runbook: docs/runbook.md#taktoutoftolerance}
      - {eval_time: 5m, alertname: TaktOutOfTolerance}
      - {eval_time: 14m, alertname: TaktLowCapability}
      - eval_time: 15m
        alertname: TaktLowCapability
        exp_alerts:
          - exp_labels: {site: s, asset: maker2, severity: warning, team: production}
            exp_annotations: {summary: maker2 has a Cpk of 0.80., runbook: docs/runbook.md#taktlowcapability}

  - name: a silent machine, a blind job and a stalled step each get their own alert and no other
    interval: 1m
    input_series:
      - {series: 'takt_state{site="s", asset="silent", takt_job="wear"}', values: 4+0x20}
      - {series: 'takt_state{site="s", asset="blind", takt_job="wear"}', values: 2+0x20}
      - {series: 'takt_state{site="s", asset="stalled", takt_job="wear"}', values: 5+0x20}
      - {series: 'takt_state{site="s", asset="trial", takt_job="wear"}', values: 4+0x20}
      - {series: 'takt_watching{site="s", asset="silent", takt_job="wear"}', values: 0+0x20}
      - {series: 'takt_watching{site="s", asset="blind", takt_job="wear"}', values: 0+0x20}
      - {series: 'takt_watching{site="s", asset="stalled", takt_job="wear"}', values: 0+0x20}
      - {series: 'takt_mode{site="s", asset="silent", takt_job="wear"}', values: 2+0x20}
      - {series: 'takt_mode{site="s", asset="blind", takt_job="wear"}', values: 2+0x20}
      - {series: 'takt_mode{site="s", asset="stalled", takt_job="wear"}', values: 2+0x20}
      - {series: 'takt_mode{site="s", asset="trial", takt_job="wear"}', values: 1+0x20}
    alert_rule_test:
      - {eval_time: 4m, alertname: TaktMachineSilent}
      - eval_time: 16m
        alertname: TaktMachineSilent
        exp_alerts:
          - exp_labels: {site: s, asset: silent, severity: warning, team: production}
            exp_annotations: {summary: silent sends no readings., runbook: docs/runbook.md#taktmachinesilent}
      - eval_time: 16m
        alertname: TaktNotWatching
        exp_alerts:
          - exp_labels: {site: s, asset: blind, takt_job: wear, severity: warning, team: production}
            exp_annotations: {summary: "blind sends readings, but wear is not watching it.", runbook: docs/runbook.md#taktnotwatching}
      - eval_time: 16m
        alertname: TaktStepsStalled
        exp_alerts:
          - exp_labels: {site: s, severity: critical, team: it}
            exp_annotations: {summary: "Nothing passes segment, score and decide for 1 of the jobs of s.", runbook: docs/runbook.md#taktstepsstalled}

  - name: a job at two replicas hides no missing one, a removed job is not missed, and the last bridge is
    interval: 1m
    input_series:
      - {series: 'takt_configured_jobs{site="s", instance="a"}', values: 2+0x4 1+0x4 stale}
      - {series: 'takt_state{site="s", asset="lathe1", takt_job="wear", instance="a"}', values: 1+0x9 stale}
      - {series: 'takt_state{site="s", asset="lathe1", takt_job="wear", instance="b"}', values: 1+0x4 stale}
    alert_rule_test:
      - eval_time: 3m
        alertname: TaktJobsUnserved
        exp_alerts:
          - exp_labels: {site: s, severity: critical, team: it}
            exp_annotations: {summary: No bridge serves 1 of the jobs of s., runbook: docs/runbook.md#taktjobsunserved}
      - {eval_time: 8m, alertname: TaktJobsUnserved}
      - eval_time: 3h
        alertname: TaktJobsUnserved
        exp_alerts:
          - exp_labels: {site: s, severity: critical, team: it}
            exp_annotations: {summary: No bridge serves 2 of the jobs of s., runbook: docs/runbook.md#taktjobsunserved}

  - name: only Takt's own targets are missed, and a slow start is no fault
    interval: 1m
    input_series:
      - {series: 'takt_ready{site="s", job="j", instance="dead"}', values: 1 stale}
      - {series: 'up{job="j", instance="dead"}', values: 1 0+0x9}
      - {series: 'up{job="j", instance="printer"}', values: 0+0x9}
      - {series: 'takt_ready{site="s", job="j", instance="stuck"}', values: 1 0+0x9}
      - {series: 'up{job="j", instance="stuck"}', values: 1+0x9}
      - {series: 'takt_ready{site="s", job="j", instance="new"}', values: _ _ 0 0 1+0x9}
    alert_rule_test:
      - eval_time: 3m
        alertname: TaktProcessDown
        exp_alerts:
          - exp_labels: {site: s, job: j, instance: dead, severity: warning, team: it}
            exp_annotations: {summary: dead does not answer., runbook: docs/runbook.md#taktprocessdown}
      - eval_time: 3m
        alertname: TaktProcessUnready
        exp_alerts:
          - exp_labels: {site: s, job: j, instance: stuck, severity: warning, team: it}
            exp_annotations: {summary: "stuck runs, but is not ready.", runbook: docs/runbook.md#taktprocessunready}

  - name: one partition that stays behind is lag, and a handover is not
    interval: 1m
    input_series:
      - {series: 'takt_lag_seconds{site="s", takt_service="score", partition="0"}', values: 0+0x20}
      - {series: 'takt_lag_seconds{site="s", takt_service="score", partition="1"}', values: 30+0x20}
      - {series: 'takt_lag_seconds{site="s", takt_service="decide", partition="0"}', values: 0 0 0 7 0+0x20}
      - {series: 'takt_lag_seconds{site="s", takt_service="archive-results", partition="0"}', values: 30+0x20}
    alert_rule_test:
      - eval_time: 3m
        alertname: TaktLagging
        exp_alerts:
          - exp_labels: {site: s, takt_service: score, severity: critical, team: it}
            exp_annotations: {summary: "score is 30s behind, so setpoints expire.", runbook: docs/runbook.md#taktlagging}

  - name: setpoints that are dropped or slow
    interval: 1m
    input_series:
      - {series: 'takt_setpoints_total{site="s", asset="maker1", outcome="sent"}', values: 0+60x20}
      - {series: 'takt_setpoints_total{site="s", asset="maker1", outcome="refused"}', values: 0+0x20}
      - {series: 'takt_setpoints_total{site="s", asset="maker1", outcome="expired"}', values: 0 1+0x20}
      - {series: 'takt_setpoint_delay_seconds_bucket{site="s", takt_job="control", le="0.5"}', values: 0+95x20}
      - {series: 'takt_setpoint_delay_seconds_bucket{site="s", takt_job="control", le="1"}', values: 0+100x20}
      - {series: 'takt_setpoint_delay_seconds_bucket{site="s", takt_job="control", le="+Inf"}', values: 0+100x20}
      - {series: 'takt_setpoint_delay_seconds_bucket{site="s", takt_job="wear", le="0.5"}', values: 0+999x20}
      - {series: 'takt_setpoint_delay_seconds_bucket{site="s", takt_job="wear", le="1"}', values: 0+1000x20}
      - {series: 'takt_setpoint_delay_seconds_bucket{site="s", takt_job="wear", le="+Inf"}', values: 0+1000x20}
    alert_rule_test:
      - eval_time: 1m
        alertname: TaktSetpointsDropped
        exp_alerts:
          - exp_labels: {site: s, outcome: expired, severity: critical, team: it}
            exp_annotations: {summary: "Setpoints of s were not published: expired.", runbook: docs/runbook.md#taktsetpointsdropped}
      - eval_time: 12m
        alertname: TaktSetpointsSlow
        exp_alerts:
          - exp_labels: {site: s, takt_job: control, severity: warning, team: it}
            exp_annotations: {summary: One in 100 setpoints of control takes more than 0.5 s., runbook: docs/runbook.md#taktsetpointsslow}

  - name: the first lost record and the first dead letter
    interval: 1m
    input_series:
      - {series: 'takt_lost_records_total{site="s", takt_service="segment"}', values: 0 900+0x5}
      - {series: 'takt_lost_records_total{site="s", takt_service="bridge"}', values: 0+0x5}
      - {series: 'takt_dead_letters_total{site="s", takt_service="segment"}', values: 3+0x5}
      - {series: 'takt_dead_letters_total{site="s", takt_service="bridge"}', values: 0 1+0x5}
    alert_rule_test:
      - eval_time: 1m
        alertname: TaktRecordsLost
        exp_alerts:
          - exp_labels: {site: s, takt_service: segment, severity: critical, team: it}
            exp_annotations: {summary: Records were removed from the log before segment read them., runbook: docs/runbook.md#taktrecordslost}
      - eval_time: 1m
        alertname: TaktDeadLetters
        exp_alerts:
          - exp_labels: {site: s, takt_service: bridge, severity: warning, team: it}
            exp_annotations: {summary: bridge could not use some messages., runbook: docs/runbook.md#taktdeadletters}

  - name: gaps, clocks and spools
    interval: 1m
    input_series:
      - {series: 'takt_gaps_total{site="s", asset="lathe1"}', values: 0 1 1 2 2 3+0x20}
      - {series: 'takt_gaps_total{site="s", asset="lathe2"}', values: 0 1+0x20}
      - {series: 'takt_clock_skew_seconds{site="s", asset="lathe1"}', values: -40+0x20}
      - {series: 'takt_clock_skew_seconds{site="s", asset="lathe2"}', values: 0.2+0x20}
      - {series: 'takt_edge_spool_bytes{site="s", instance="e", source="cnc"}', values: 0+5x20}
      - {series: 'takt_edge_spool_limit_bytes{site="s", instance="e", source="cnc"}', values: 100+0x20}
    alert_rule_test:
      - eval_time: 15m
        alertname: TaktGaps
        exp_alerts:
          - exp_labels: {site: s, asset: lathe1, severity: warning, team: it}
            exp_annotations: {summary: Readings of lathe1 are lost again and again., runbook: docs/runbook.md#taktgaps}
      - eval_time: 15m
        alertname: TaktClockSkew
        exp_alerts:
          - exp_labels: {site: s, asset: lathe1, severity: warning, team: it}
            exp_annotations: {summary: The clock of lathe1 is off by 40s., runbook: docs/runbook.md#taktclockskew}
      - {eval_time: 10m, alertname: TaktSpoolFilling}
      - eval_time: 15m
        alertname: TaktSpoolFilling
        exp_alerts:
          - exp_labels: {site: s, instance: e, source: cnc, severity: warning, team: it}
            exp_annotations: {summary: The spool of cnc is 75% full., runbook: docs/runbook.md#taktspoolfilling}

  - name: drift counts only while a job watches, and a switch may take some minutes
    interval: 1m
    input_series:
      - {series: 'takt_input_drift{site="s", asset="mill1", takt_job="wear", input="x"}', values: 4+0x70}
      - {series: 'takt_input_drift{site="s", asset="mill2", takt_job="wear", input="x"}', values: 4+0x70}
      - {series: 'takt_watching{site="s", asset="mill1", takt_job="wear"}', values: 1+0x70}
      - {series: 'takt_watching{site="s", asset="mill2", takt_job="wear"}', values: 0+0x70}
      - {series: 'takt_mode{site="s", asset="mill1", takt_job="wear"}', values: 2+0x70}
      - {series: 'takt_mode{site="s", asset="mill2", takt_job="wear"}', values: 2+0x70}
      - {series: 'takt_model_pending{site="s", asset="mill1", takt_job="wear"}', values: 1+0x10 0+0x60}
      - {series: 'takt_model_refusals_total{site="s", asset="mill2", takt_job="wear"}', values: 0 1+0x70}
      - {series: 'takt_model_store_up{site="s", instance="a"}', values: 1+0x70}
      - {series: 'takt_model_store_up{site="s", instance="b"}', values: 0+0x70}
    alert_rule_test:
      - {eval_time: 59m, alertname: TaktModelDrift}
      - eval_time: 1h
        alertname: TaktModelDrift
        exp_alerts:
          - exp_labels: {site: s, asset: mill1, takt_job: wear, severity: warning, team: production}
            exp_annotations: {summary: What wear reads on mill1 is no longer what its model was trained on., runbook: docs/runbook.md#taktmodeldrift}
      - eval_time: 16m
        alertname: TaktModelNotTaken
        exp_alerts:
          - exp_labels: {site: s, asset: mill2, takt_job: wear, severity: warning, team: it}
            exp_annotations: {summary: wear on mill2 has not taken its new model or settings., runbook: docs/runbook.md#taktmodelnottaken}
      - eval_time: 10m
        alertname: TaktModelStoreDown
        exp_alerts:
          - exp_labels: {site: s, severity: warning, team: it}
            exp_annotations: {summary: A bridge of s cannot use the model store., runbook: docs/runbook.md#taktmodelstoredown}

  - name: an archive that keeps failing, lags, dies or is full
    interval: 1m
    input_series:
      - {series: 'takt_archive_failures_total{site="s", task="write"}', values: 0+6x60}
      - {series: 'takt_archive_failures_total{site="s", task="merge"}', values: 0 1+0x60}
      - {series: 'takt_lag_seconds{site="s", takt_service="archive-readings", partition="0"}', values: 90+0x16 0+0x10 stale}
      - {series: 'takt_archive_evicted_files_total{site="s", table="readings"}', values: 0+1x60}
      - {series: 'takt_archive_evicted_files_total{site="s", table="verdicts"}', values: 0+0x20 1+0x20}
    alert_rule_test:
      - eval_time: 16m
        alertname: TaktArchiveFailing
        exp_alerts:
          - exp_labels: {site: s, task: write, severity: warning, team: it}
            exp_annotations: {summary: The archive of s keeps failing to write., runbook: docs/runbook.md#taktarchivefailing}
      - eval_time: 16m
        alertname: TaktArchiveBehind
        exp_alerts:
          - exp_labels: {site: s, severity: warning, team: it}
            exp_annotations: {summary: "The archive of s is behind, or not running.", runbook: docs/runbook.md#taktarchivebehind}
      - {eval_time: 25m, alertname: TaktArchiveBehind}
      - eval_time: 45m
        alertname: TaktArchiveBehind
        exp_alerts:
          - exp_labels: {site: s, severity: warning, team: it}
            exp_annotations: {summary: "The archive of s is behind, or not running.", runbook: docs/runbook.md#taktarchivebehind}
      - {eval_time: 20m, alertname: TaktArchiveFull}
      - eval_time: 21m
        alertname: TaktArchiveFull
        exp_alerts:
          - exp_labels: {site: s, severity: critical, team: it}
            exp_annotations: {summary: The archive of s is so full that it removes results., runbook: docs/runbook.md#taktarchivefull}
