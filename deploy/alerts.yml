# Prometheus rules. A reject rate that leaves its expected value shows that the input has changed,
# long before any labels arrive.
groups:
  - name: demur
    rules:
      - record: model:demur_reject_rate:1h
        expr: |
          sum by (model) (increase(demur_rejections_total[1h]))
          / (sum by (model) (increase(demur_rows_total[1h])) >= 500)

      # From 500 rows, chance moves a rate by at most 2.2 points (one standard deviation).
      - alert: DemurRejectRateDrift
        expr: |
          abs(model:demur_reject_rate:1h - max by (model) (demur_expected_reject_rate))
          > 0.03 + 0.25 * max by (model) (demur_expected_reject_rate)
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: >-
            The reject rate of {{ $labels.model }} is {{ $value | humanizePercentage }} of its
            rows away from what was expected.
