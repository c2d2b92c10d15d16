"""Follows what the code of a user reads."""
