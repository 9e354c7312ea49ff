"""Reaching a server: child processes, HTTP and OAuth."""
