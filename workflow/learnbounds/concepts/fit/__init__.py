"""Fits a table with every number of tacit units."""
