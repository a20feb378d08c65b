# Prometheus rules. Every replica reports the same monitor, so its gauges are taken by `max`.
groups:
  - name: demur
    rules:
      # The test behind this stays valid however often it is scraped, so it needs no `for`.
      - alert: DemurPromiseBroken
        expr: max by (model, version) (demur_promise_broken) == 1
        labels:
          severity: critical
        annotations:
          summary: >-
            Outcomes show that {{ $labels.model }}@{{ $labels.version }} errs more than it promised.

      - alert: DemurColumnDrift
        expr: max by (model, version, column) (demur_drift_distance)
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: >-
            The column {{ $labels.column }} of {{ $labels.model }}@{{ $labels.version }} has drifted.

      # Traffic may come in batches, so one loss is enough, and the alert stays up for an hour.
      # `increase` misses a counter's first value, which the second part covers.
      - alert: DemurDecisionsNotLogged
        expr: |
          sum by (model, reason) (
            increase(demur_not_logged_total[1h]) > 0
            or (demur_not_logged_total > 0 unless last_over_time(demur_not_logged_total[1h] offset 1h))
          )
        labels:
          severity: warning
        annotations:
          summary: Decisions of {{ $labels.model }} get no id ({{ $labels.reason }}).

      # A reject rate that leaves its expected value shows that the input has changed, long before
      # any outcomes arrive.
      - record: model_version:demur_reject_rate:1h
        expr: |
          sum by (model, version) (increase(demur_rejections_total[1h]))
          / (sum by (model, version) (increase(demur_rows_total[1h])) >= 500)

      # From 500 rows, chance moves a rate by at most 2.2 points (one standard deviation).
      # Each situation has an expected rate, and mixed traffic may lie anywhere between them.
      - alert: DemurRejectRateDrift
        expr: |
          (
            model_version:demur_reject_rate:1h - max by (model, version) (demur_expected_reject_rate)
            > 0.03 + 0.25 * max by (model, version) (demur_expected_reject_rate)
          ) or (
            min by (model, version) (demur_expected_reject_rate) - model_version:demur_reject_rate:1h
            > 0.03 + 0.25 * min by (model, version) (demur_expected_reject_rate)
          )
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: >-
            The reject rate of {{ $labels.model }} is {{ $value | humanizePercentage }} of its
            rows away from what was expected.
