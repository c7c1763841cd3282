# For `promtool test rules`. Each case names every alert that fires, so none may fire beside them.
rule_files: [../../../etc/prometheus/dsm.rules]
tests:
  - name: a sound cloud, with a lone host, a daily audit and one failed step
    interval: 1m
    input_series:
      - &exporter {series: 'dsm_exporter_last_success_timestamp_seconds{source="hosts"}', values: 0+60x1500}
      - {series: 'dsm_audit_running{audit="a"}', values: 1x1500}
      - {series: 'dsm_audit_last_success_timestamp_seconds{audit="a"}', values: 0+60x1500}
      - {series: 'dsm_audit_interval_seconds{audit="a"}', values: 300x1500}
      - {series: 'dsm_audit_last_success_timestamp_seconds{audit="daily"}', values: 1x1500}
      - {series: 'dsm_audit_interval_seconds{audit="daily"}', values: 86400x1500}
      - {series: 'dsm_pool_n_plus_one{pool="lone"}', values: 0x1500}
      - {series: 'dsm_pool_hosts{pool="lone"}', values: 1x1500}
      - {series: 'dsm_recent_steps{action="migrate",outcome="failed",instance="1"}', values: 1x1500}
      - {series: 'dsm_recent_steps{action="migrate",outcome="failed",instance="2"}', values: 1x1500}
      - {series: 'dsm_recent_steps{action="migrate",outcome="skipped"}', values: 9x1500}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 23h, exp_samples: []}

  - name: no exporter
    promql_expr_test:
      - expr: &firing count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 11m
        exp_samples: [{labels: '{alertname="DsmExporterDown"}', value: 1}]

  - name: everything goes wrong, and two exporters see it
    interval: 1m
    input_series:
      - {series: 'dsm_exporter_last_success_timestamp_seconds{source="hosts"}', values: 0x60}
      - {series: 'dsm_audit_running{audit="b"}', values: 0x60}
      - {series: 'dsm_audit_last_success_timestamp_seconds{audit="a"}', values: 0x60}
      - {series: 'dsm_audit_interval_seconds{audit="a"}', values: 300x60}
      - {series: 'dsm_host_left_hot{host="c1",reason="only_shifts"}', values: 1x20 stale}
      - {series: 'dsm_host_left_hot{host="c1",reason="refused"}', values: _x20 1x40}
      - {series: 'dsm_recent_steps{action="migrate",outcome="failed",reason="x"}', values: 1x60}
      - {series: 'dsm_recent_steps{action="migrate",outcome="failed",reason="y"}', values: 1x60}
      - {series: 'dsm_pool_n_plus_one{pool="c1"}', values: 0x60}
      - {series: 'dsm_pool_hosts{pool="c1"}', values: 4x60}
      - {series: 'dsm_host_stale{host="c2",instance="1"}', values: 1x60}
      - {series: 'dsm_host_stale{host="c2",instance="2"}', values: 1x60}
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples: [{labels: '{alertname="DsmStepsFailing"}', value: 1}]
      - expr: *firing
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="DsmExporterBlind"}', value: 1}
          - {labels: '{alertname="DsmAuditStopped"}', value: 1}
          - {labels: '{alertname="DsmAuditFailing"}', value: 1}
          - {labels: '{alertname="DsmHostLeftHot"}', value: 1}
          - {labels: '{alertname="DsmStepsFailing"}', value: 1}
          - {labels: '{alertname="DsmNoRoomForHostFailure"}', value: 1}
          - {labels: '{alertname="DsmHostStale"}', value: 1}

  - name: a pause that DSM chose pages at once
    interval: 1m
    input_series:
      - *exporter
      - {series: 'dsm_paused{automatic="true"}', values: 1x5}
    promql_expr_test:
      - expr: *firing
        eval_time: 1m
        exp_samples: [{labels: '{alertname="DsmPausedItself"}', value: 1}]

  - name: an operator's pause excuses the audits, and is recalled after a day
    interval: 1m
    input_series:
      - *exporter
      - {series: 'dsm_paused{automatic="false"}', values: 1x1500}
      - {series: 'dsm_audit_last_success_timestamp_seconds{audit="a"}', values: 0x1500}
      - {series: 'dsm_audit_interval_seconds{audit="a"}', values: 300x1500}
    promql_expr_test:
      - {expr: *firing, eval_time: 23h, exp_samples: []}
    alert_rule_test:
      - alertname: DsmPausedLong
        eval_time: 25h
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: DSM has been paused for a day in the whole cloud.}
