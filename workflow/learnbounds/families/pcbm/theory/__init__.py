"""Formulas for learning coefficients. They read no files and do not use xarray."""
