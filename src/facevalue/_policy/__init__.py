"""What is approved and what may pass, with no I/O."""
