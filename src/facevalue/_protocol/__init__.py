"""MCP as data, with no I/O: strict JSON, messages and the kinds of item."""
