"""Formulas for backwards networks. They work on NumPy arrays, and read no files."""
