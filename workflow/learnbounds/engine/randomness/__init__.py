"""Gives each row random draws that depend on that row alone.

A study should draw from the generator that it is given, which `streams` makes. The other modules
serve a study that draws from somewhere else:

- `references` searches the objects that a user's code holds.
- `handles` saves, restores and seeds each kind of generator.
- `unseeded` gives a fixed seed to a generator that a user's module makes without one.
- `own_generators` uses those three to seed the generators that a user's modules keep.
- `global_generators` seeds those and the global ones of `random`, NumPy and PyTorch for each call.
"""
