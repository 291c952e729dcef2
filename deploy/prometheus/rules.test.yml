# promtool test rules deploy/prometheus/rules.test.yml
rule_files: [rules.yml]
tests:
  - name: a service is down only when neither it nor a standby is at work
    interval: 1m
    input_series:
      - {series: 'weir_service_active{service="gateway"}', values: 1x20}
      - {series: 'weir_service_active{service="metrics-collector"}', values: 1x20}
      - {series: 'weir_service_active{service="failure-detector"}', values: 1x20}
      - {series: 'weir_service_active{service="autoscaler-planner", instance="a"}', values: 1x4 stale}
      - {series: 'weir_service_active{service="autoscaler-planner", instance="b"}', values: 0x4 1x15}
      - {series: 'weir_service_active{service="restart-coordinator"}', values: 1x9 stale}
    alert_rule_test:
      - {eval_time: 9m, alertname: WeirServiceDown, exp_alerts: []}
      - eval_time: 13m
        alertname: WeirServiceDown
        exp_alerts:
          - exp_labels: {severity: critical, service: restart-coordinator}
            exp_annotations: {summary: No instance of Weir's restart-coordinator is at work.}
