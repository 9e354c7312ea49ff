"""The fixed rules that find hidden text, with no I/O."""
