"""Sample complexity and learning coefficients of linear networks, checked by simulation.

Import every name from `learnbounds` itself. Bad input raises `InputError`, which is a `ValueError`.

Every `seed=` takes a whole number or a NumPy generator, such as a study's `rng`. One number is
drawn from a generator, so two calls with the same generator differ. A Dataset keeps that number as
its attribute `seed`, and passing it as `seed=` gives the same result again.
"""

import lazy_loader

__version__ = "0.1.0"
# Cubes, shards, results folders and archives share this one version.
FORMAT_VERSION = 2

# The names in `__init__.pyi` load on first use, so that a pipeline job imports only what it runs.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
