# A budget without Redis is kept on a volume.
config:
  upstreams:
    - id: search
      url: https://search.example.com/mcp?a=1&b=2
      budget: { period: month, upstreamCalls: 25000000 }
  server:
    maxResultBytes: 134217728
  audit:
    sinks: [{ type: file, path: /var/lib/fold/audit.jsonl }]
