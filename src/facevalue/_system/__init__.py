"""What several adapters need from the operating system: files and child processes."""
