"""Concept bottleneck models of users' own tables.

`select` opens a table, has `fit` fit it with every number of tacit units, `choose` pick one and
`report` judge its concepts. `estimators`, `saved` and `stage` offer the result to scikit-learn, to
files and to the pipeline. `plan` plans the next study.
"""
