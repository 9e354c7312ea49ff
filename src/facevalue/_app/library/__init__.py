"""The work of the public functions that review a server or check a path."""
