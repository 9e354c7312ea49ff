"""What each command does, and its exit code."""
