"""The MCP door: one endpoint for each MCP server, governed by the same `Enforcer` as model traffic."""
