"""The policy, applied to the lines between a host and a server."""
