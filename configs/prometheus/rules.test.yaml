# promtool test rules rules.test.yaml
# Each case lists all that fires, so a fault that pages twice fails it.
rule_files: [rules.yaml]
tests:
  - name: a sick fabric and one dead switch page nobody
    interval: 1m
    input_series:
      - {series: 'up{job="weir"}', values: 1x30}
      - {series: 'up{job="weir-agents"}', values: 0x30}
      - {series: 'weir_port_up{job="weir",device="leaf1",port="1"}', values: 0x30}
      - {series: 'weir_device_up{job="weir",device="leaf1"}', values: 1x30}
      - {series: 'weir_device_up{job="weir",device="leaf2"}', values: 0x30}
      - {series: 'weir_device_info{job="weir",device="leaf1",kind="switch"}', values: 1x30}
      - {series: 'weir_device_info{job="weir",device="leaf2",kind="switch"}', values: 1x30}
      - {series: 'weir_device_polls_total{job="weir",device="leaf1"}', values: 0+12x30}
      - {series: 'weir_device_skipped_polls_total{job="weir",device="leaf1"}', values: 0+1x30}
      - {series: 'weir_device_skipped_polls_total{job="weir",device="leaf2"}', values: 0+9x30}
      - {series: 'weir_history_failing{job="weir"}', values: 0x30}
      - {series: 'weir_history_dropped_readings_total{job="weir"}', values: 0x20 7x10}
      - {series: 'weir_config_reload_failed{job="weir"}', values: 0x30}
    promql_expr_test:
      - {expr: &firing 'count by (alertname, severity) (ALERTS{alertstate="firing"})', eval_time: 24m}

  - name: a restart passes, and an outage pages
    interval: 1m
    input_series:
      - {series: 'up{job="weir"}', values: 1 0 0 1 0x5}
    promql_expr_test:
      - {expr: *firing, eval_time: 2m}
      - expr: *firing
        eval_time: 7m
        exp_samples: &down [{labels: '{alertname="WeirDown",severity="critical"}', value: 1}]

  - name: a missing job pages
    interval: 1m
    input_series:
      - {series: 'up{job="other"}', values: 1x5}
    promql_expr_test:
      - {expr: *firing, eval_time: 5m, exp_samples: *down}

  - name: losing the switches pages, and losing the hosts too does not page again
    interval: 1m
    input_series:
      - {series: 'up{job="weir"}', values: 1x20}
      - {series: 'weir_device_up{job="weir",device="leaf1"}', values: 0x20}
      - {series: 'weir_device_up{job="weir",device="gpu1"}', values: 1x9 0x10}
      - {series: 'weir_device_up{job="weir",device="gpu2"}', values: 1x9 0x10}
      - {series: 'weir_device_info{job="weir",device="leaf1",kind="switch"}', values: 1x20}
      - {series: 'weir_device_info{job="weir",device="gpu1",kind="host"}', values: 1x20}
      - {series: 'weir_device_info{job="weir",device="gpu2",kind="host"}', values: 1x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 6m
        exp_samples: &unread
          - {labels: '{alertname="WeirMostDevicesUnread",severity="critical"}', value: 1}
      - {expr: *firing, eval_time: 20m, exp_samples: *unread}

  - name: slow polls warn
    interval: 1m
    input_series:
      - {series: 'up{job="weir"}', values: 1x20}
      - {series: 'weir_device_up{job="weir",device="leaf1"}', values: 1x20}
      - {series: 'weir_device_polls_total{job="weir",device="leaf1"}', values: 0+9x20}
      - {series: 'weir_device_skipped_polls_total{job="weir",device="leaf1"}', values: 0+3x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples: [{labels: '{alertname="WeirFallingBehind",severity="warning"}', value: 1}]

  - name: a full disk warns once, and so does a slow one
    interval: 1m
    input_series:
      - {series: 'up{job="weir"}', values: 1x40}
      - {series: 'weir_history_failing{job="weir"}', values: 1x25 0x15}
      - {series: 'weir_history_dropped_readings_total{job="weir"}', values: 0x12 0+100x28}
    promql_expr_test:
      - expr: *firing
        eval_time: 11m
        exp_samples: &history [{labels: '{alertname="WeirHistoryFailing",severity="warning"}', value: 1}]
      - {expr: *firing, eval_time: 25m, exp_samples: *history}
      - {expr: *firing, eval_time: 40m, exp_samples: *history}

  - name: a refused reload warns until it is mended
    interval: 1m
    input_series:
      - {series: 'up{job="weir"}', values: 1x10}
      - {series: 'weir_config_reload_failed{job="weir"}', values: 1x7 0x2}
    promql_expr_test:
      - expr: *firing
        eval_time: 6m
        exp_samples: [{labels: '{alertname="WeirReloadFailed",severity="warning"}', value: 1}]
      - {expr: *firing, eval_time: 9m}

  - name: a receiver that is down for a minute passes, and one that stays down pages
    interval: 1m
    input_series:
      - {series: 'up{job="weir"}', values: 1x20}
      - {series: 'weir_alarms{job="weir",severity="critical",state="firing"}', values: 5x20}
      - {series: 'weir_receiver_oldest_message_age_seconds{job="weir",receiver="a"}', values: 0 60 0x7 0+60x10}
    promql_expr_test:
      - {expr: *firing, eval_time: 9m}
      - expr: *firing
        eval_time: 18m
        exp_samples: [{labels: '{alertname="WeirPagesNotDelivered",severity="critical"}', value: 1}]

  - name: inspections that stop page, and alarms that are not saved warn
    interval: 1m
    input_series:
      - {series: 'up{job="weir"}', values: 1x20}
      - {series: 'weir_inspection_late_seconds{job="weir"}', values: 0+60x6 0x13}
      - {series: 'weir_alarms_unsaved{job="weir"}', values: 0x9 1x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples: [{labels: '{alertname="WeirNotInspecting",severity="critical"}', value: 1}]
      - expr: *firing
        eval_time: 16m
        exp_samples: [{labels: '{alertname="WeirAlarmsUnsaved",severity="warning"}', value: 1}]

  - name: a peer or all workers that stay away warn
    interval: 1m
    input_series:
      - {series: 'up{job="weir"}', values: 1x30}
      - {series: 'weir_peer_up{job="weir",peer="b"}', values: 0x12 1x17}
      - {series: 'weir_workers{job="weir"}', values: 2x12 0x17}
    promql_expr_test:
      - {expr: *firing, eval_time: 9m}
      - expr: *firing
        eval_time: 12m
        exp_samples: [{labels: '{alertname="WeirPeerOutOfReach",severity="warning"}', value: 1}]
      - expr: *firing
        eval_time: 25m
        exp_samples: [{labels: '{alertname="WeirNoWorkers",severity="warning"}', value: 1}]
