config:
  upstreams:
    - id: search
      namespace: search
      url: https://search.example.com/mcp
      auth: { strategy: static, secretRef: SEARCH_KEY }
  auth:
    mode: required
    resource: https://mcp.example.com
    issuers: [{ issuer: "https://login.example.com" }]
  policy:
    rules: [{ id: staff, subjects: { groups: [staff] }, allow: [{ server: "*" }] }]
  tenants:
    - { id: contractors, subjects: { groups: [contractors] }, budget: { period: day, upstreamCalls: 5000 } }
  audit:
    sinks: [{ type: stdout }]
  discovery:
    allowedAuthStrategies: [token-exchange]
    allowedSecretRefs: [FOLD_CLIENT_SECRET]
    allowedCredentialHosts: ["*.prod.svc.cluster.local", login.example.com]
secrets:
  SEARCH_KEY: { name: search, key: token }
  FOLD_CLIENT_SECRET: { name: login, key: client-secret }
redis:
  urlSecret: { name: redis }
autoscaling: { enabled: true }
discovery: { enabled: true }
ingress: { enabled: true, hosts: [mcp.example.com], tlsSecret: mcp-tls }
networkPolicy:
  enabled: true
  from: [{ namespaceSelector: { matchLabels: { kubernetes.io/metadata.name: ingress } } }]
  metricsFrom: [{ namespaceSelector: { matchLabels: { kubernetes.io/metadata.name: monitoring } } }]
  egress: [{ ports: [{ port: 443 }, { port: 6443 }, { port: 6379 }, { port: 8080 }] }]
metrics:
  serviceMonitor: { enabled: true }
  alerts: { enabled: true }
  dashboard: { enabled: true }
