"""Assembles the cube of a sweep, and reads settings and failed checks back out of it."""
