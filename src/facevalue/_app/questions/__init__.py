"""Putting reviews to a person, and recording what they choose."""
