global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: takt
    # A service's name has an address for each replica.
    dns_sd_configs:
      - names: [bridge, segment, score, decide, archive, console, edge]
        type: A
        port: 8080
        refresh_interval: 10s
    relabel_configs:
      - source_labels: [__meta_dns_name]
        target_label: job
        replacement: takt-$1
