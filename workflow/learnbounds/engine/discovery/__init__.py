"""Finds a study by its name: built in, in a plugin file, or in an installed package."""
