apiVersion: v2
name: fold
description: One governed endpoint between MCP clients and MCP servers.
type: application
version: 0.1.0
appVersion: dev
# For sidecars that outlive the gateway, and a preStop pause that needs no shell.
kubeVersion: ">=1.30.0-0"
keywords: [mcp, gateway]
annotations:
  licenses: Apache-2.0
