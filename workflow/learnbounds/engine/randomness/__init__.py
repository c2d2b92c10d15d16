"""Gives each row random draws that depend on that row alone."""
