"""What one call of a study returns, and how the results of several calls are matched.

- `labelled` holds a returned xarray array in a form that needs no xarray.
- `joining` matches the arrays of different rows by their coordinates.
- `returned` checks what the function has returned, and converts it.
- `entries` and `agreement` compare a recomputed result with a stored one.
- `columns` collects the results of a table of rows.
"""
