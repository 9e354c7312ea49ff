"""Reaching a remote server through the SDK, for `scan` and for the proxy. Its modules load `mcp`."""
