"""Assembles the cube of a sweep, and reads settings and failed checks back out of it.

- `lookup` reads a finished cube, and `metadata` gives a new one its attributes.
- `stacking` gathers one result from all stored rows, and `pooling` combines its replicates.
- `failures` finds the cells that fail a check, with `conditions` for results that are arrays.
- `summaries` adds the variables that are computed from the pooled cube.
- `assembly` puts those steps together, and `in_memory` computes a sweep without storing it.
"""
