"""What is kept on disk: the lock, saved listings and the log."""
