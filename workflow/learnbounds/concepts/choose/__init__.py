"""Chooses the number of tacit units."""
