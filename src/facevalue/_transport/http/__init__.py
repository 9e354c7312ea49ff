"""Reaching a remote server, for a scan and for the proxy. Only `oauth` loads the SDK."""
