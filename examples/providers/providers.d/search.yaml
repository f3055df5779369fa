# A server that is already running. It stays in quarantine until it answers.
name: search
mode: http
connection:
  host: 127.0.0.1
  port: 3001
  path: /mcp
upstream:
  owner:
    team: search
  timeouts:
    requestMs: 10000
