"""The hook that a host runs before each prompt: installing it, and speaking with each host."""
