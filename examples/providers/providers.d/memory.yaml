# A stdio server, which fold-discovery runs itself. Enable it to have npx fetch and start it.
name: memory
enabled: false
mode: subprocess
connection:
  command: npx
  args: [-y, "@modelcontextprotocol/server-memory"]
  env:
    NODE_ENV: production
