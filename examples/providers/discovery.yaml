# fold-discovery --config examples/providers/discovery.yaml
discovery:
  refresh_interval_s: 30
  sources:
    - type: filesystem
      mode: authoritative
      ttl_s: 0 # a provider goes as soon as its file does
      path: providers.d
      watch: true
  security:
    require_health_check: true
    quarantine_on_failure: true
