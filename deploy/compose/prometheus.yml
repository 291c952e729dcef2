global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [rules.yml]
scrape_configs:
  - job_name: weir
    static_configs:
      - targets:
          - gateway:7461
          - metrics-collector:7461
          - failure-detector:7461
          - autoscaler-planner:7461
          - restart-coordinator:7461
