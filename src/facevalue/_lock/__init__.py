"""The lock file: its format and its storage."""
