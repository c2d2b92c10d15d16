"""Bounds on the minimax error of any finite class of distributions."""
