"""Kinetic Langevin sampling near given weights, on any framework's arrays."""
