"""Fits a PCBM to a table, for every number of tacit units.

With H₂ concepts, i tacit units limit the stacked weights of the outputs and concepts to rank
H₂ + i. So each fit is a regression of limited rank, which `bottleneck` turns into a `model`.

`table` reads the rows, and `splits` divides them for cross-validation. For real outputs, `scan`
compresses the rows and `regressions` fits them. For a class, `class_rows` holds them in memory
and `classifiers` fits them.
"""
