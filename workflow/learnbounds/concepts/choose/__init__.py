"""Chooses the number of tacit units.

`outputs` and `label` do that for a regression and for a classifier. Both follow the `rule`, which
rests on `sbic`, the `noise_floor`, held-out errors and, for a `series`, one more test. Before any
fit, `grouping` looks for rows that belong together.
"""
