"""Reading what hosts would load: their configs' servers, and instruction files."""
