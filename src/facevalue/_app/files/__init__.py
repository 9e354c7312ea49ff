"""Reading skills and instruction files, and the answer that each has."""
