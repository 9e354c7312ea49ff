"""The hook: the program that a host runs before each prompt, and offering it."""
