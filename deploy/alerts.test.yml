# promtool test rules deploy/alerts.test.yml
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - { series: 'demur_rows_total{model="steady"}', values: 0+100x120 }
      - { series: 'demur_rejections_total{model="steady",reason="low_conf"}', values: 0+12x120 }
      - { series: 'demur_expected_reject_rate{model="steady"}', values: 0.1+0x120 }
      - { series: 'demur_rows_total{model="quiet"}', values: 0+2x120 }
      - { series: 'demur_rejections_total{model="quiet",reason="low_conf"}', values: 0+1x120 }
      - { series: 'demur_expected_reject_rate{model="quiet"}', values: 0.1+0x120 }
      - { series: 'demur_rows_total{model="drifted"}', values: 0+100x120 }
      - { series: 'demur_rejections_total{model="drifted",reason="low_conf"}', values: 0+10x120 }
      - { series: 'demur_rejections_total{model="drifted",reason="unfamiliar"}', values: 0+20x120 }
      - { series: 'demur_expected_reject_rate{model="drifted"}', values: 0.1+0x120 }
    alert_rule_test:
      - { eval_time: 20m, alertname: DemurRejectRateDrift, exp_alerts: [] }
      - eval_time: 2h
        alertname: DemurRejectRateDrift
        exp_alerts:
          - exp_labels: { model: drifted, severity: warning }
            exp_annotations:
              summary: The reject rate of drifted is 20% of its rows away from what was expected.
