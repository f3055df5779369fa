# Each replica keeps undelivered audit events on a volume of its own.
replicas: 3
redis:
  urlSecret: { name: redis }
config:
  upstreams:
    - { id: search, url: "https://search.example.com/mcp" }
  audit:
    sinks: [{ type: webhook, url: "https://siem.example.com/ingest" }]
