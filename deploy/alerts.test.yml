# promtool test rules deploy/alerts.test.yml
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - { series: 'demur_rows_total{model="steady",version="1"}', values: 0+100x120 }
      - { series: 'demur_rejections_total{model="steady",version="1",reason="low_conf"}', values: 0+12x120 }
      - { series: 'demur_expected_reject_rate{model="steady",version="1"}', values: 0.1+0x120 }
      - { series: 'demur_rows_total{model="quiet",version="1"}', values: 0+2x120 }
      - { series: 'demur_rejections_total{model="quiet",version="1",reason="low_conf"}', values: 0+1x120 }
      - { series: 'demur_expected_reject_rate{model="quiet",version="1"}', values: 0.1+0x120 }
      - { series: 'demur_rows_total{model="drifted",version="1"}', values: 0+100x120 }
      - { series: 'demur_rejections_total{model="drifted",version="1",reason="low_conf"}', values: 0+10x120 }
      - { series: 'demur_rejections_total{model="drifted",version="1",reason="unfamiliar"}', values: 0+20x120 }
      - { series: 'demur_expected_reject_rate{model="drifted",version="1"}', values: 0.1+0x120 }
      # Its dial was turned after an hour, from 10% to 40%.
      - { series: 'demur_rows_total{model="dialled",version="1"}', values: 0+1000x60 60000x59 }
      - { series: 'demur_rejections_total{model="dialled",version="1"}', values: 0+100x60 6000x59 }
      - { series: 'demur_expected_reject_rate{model="dialled",version="1"}', values: 0.1x60 stale }
      - { series: 'demur_rows_total{model="dialled",version="2"}', values: _x60 0+100x60 }
      - { series: 'demur_rejections_total{model="dialled",version="2"}', values: _x60 0+40x60 }
      - { series: 'demur_expected_reject_rate{model="dialled",version="2"}', values: _x60 0.4x60 }
    alert_rule_test:
      - { eval_time: 20m, alertname: DemurRejectRateDrift, exp_alerts: [] }
      - eval_time: 2h
        alertname: DemurRejectRateDrift
        exp_alerts:
          - exp_labels: { model: drifted, version: "1", severity: warning }
            exp_annotations:
              summary: The reject rate of drifted is 20% of its rows away from what was expected.
  - interval: 1m
    input_series:
      - { series: 'demur_promise_broken{model="credit",version="3"}', values: 0x30 1x30 }
      - { series: 'demur_drift_distance{model="credit",version="3",column="debt"}', values: 0.2x60 }
      - { series: 'demur_drift_distance{model="credit",version="3",column="age"}', values: 0.2x9 stale }
    alert_rule_test:
      - { eval_time: 20m, alertname: DemurPromiseBroken, exp_alerts: [] }
      - eval_time: 32m
        alertname: DemurPromiseBroken
        exp_alerts:
          - exp_labels: { model: credit, version: "3", severity: critical }
            exp_annotations:
              summary: Outcomes show that credit@3 errs more than it promised.
      - eval_time: 45m
        alertname: DemurColumnDrift
        exp_alerts:
          - exp_labels: { model: credit, version: "3", column: debt, severity: warning }
            exp_annotations:
              summary: The column debt of credit@3 has drifted.
  - interval: 1m
    input_series:
      # A batch comes every 20 minutes, three times, and the counter is born with the first.
      - series: 'demur_not_logged_total{model="credit",reason="log_full"}'
        values: _x10 500x19 1000x19 1500x200
      # The service has run for long, and loses one nightly batch.
      - series: 'demur_not_logged_total{model="nightly",reason="unavailable"}'
        values: 0x150 800x100
    alert_rule_test:
      - { eval_time: 5m, alertname: DemurDecisionsNotLogged, exp_alerts: [] }
      - eval_time: 12m
        alertname: DemurDecisionsNotLogged
        exp_alerts: &log_full
          - exp_labels: { model: credit, reason: log_full, severity: warning }
            exp_annotations:
              summary: Decisions of credit get no id (log_full).
      - { eval_time: 48m, alertname: DemurDecisionsNotLogged, exp_alerts: *log_full }
      - { eval_time: 100m, alertname: DemurDecisionsNotLogged, exp_alerts: *log_full }
      - { eval_time: 140m, alertname: DemurDecisionsNotLogged, exp_alerts: [] }
      - eval_time: 160m
        alertname: DemurDecisionsNotLogged
        exp_alerts:
          - exp_labels: { model: nightly, reason: unavailable, severity: warning }
            exp_annotations:
              summary: Decisions of nightly get no id (unavailable).
      - { eval_time: 240m, alertname: DemurDecisionsNotLogged, exp_alerts: [] }
