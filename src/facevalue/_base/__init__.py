"""What every other part stands on: errors, limits, characters and the escaping of server text."""
