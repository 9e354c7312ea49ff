"""Finding secrets and masking them, with no I/O."""
