config:
  upstreams:
    - { id: search, url: "http://search.tools.svc.cluster.local:8080/mcp" }
