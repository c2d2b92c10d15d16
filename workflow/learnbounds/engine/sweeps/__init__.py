"""A study with values for its keys: reading them from a config, and calling the study.

- `sweep` has the class `Sweep`.
- `parsing` makes one from a section of a config, with `grid_reader`, `arithmetic` and `limits`.
- `calls` computes a sweep's rows, and `timing` estimates how long that will take.
"""
