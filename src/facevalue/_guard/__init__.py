"""The policy, attached to clients of the official Python SDK."""
