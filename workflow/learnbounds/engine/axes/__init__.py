"""The keys of a study, the values that they can take, and grids of those values."""
