"""What a study is, and how a sweep of one becomes a cube. The engine names no study.

Read it in this order. Each part imports only from the parts before it, which `lint-imports` checks.

1. `axes`: a study's keys, the values that they can take, and grids of those values.
2. `section`: the base class of the config's other sections and of functions' options.
3. `randomness`: random draws that depend only on the row that is being computed.
4. `results`: what a study's function returns, and how the results of several rows are matched.
5. `statements`: the claims and findings that a study makes about its cube.
6. `declaration`: the class `Study`, with its variables, checks, costs and formulas.
7. `sweeps`: a study with values for its keys, and the calls that compute its rows.
8. `cubes`: pools the rows into a cube, and reads a finished cube.
9. `study_function`: a `Study` as its author holds it, with methods such as `sweep` and `plot`.
10. `decorator`: `@lb.study`, which makes one from a function.
11. `discovery`: finds a study by its name, among the built-in ones or in a user's plugins.
12. `library`: offers a built-in study as a function, such as `lb.simulate_estimators`.

A *key* is an argument of a study, and is either an *axis* or a *setting*. A *sweep* gives values to
the keys, and these form a grid. A *cell* is one point of that grid, and a *row* is one replicate of
one cell. The *cube* is the xarray Dataset that holds the pooled results of every cell.
"""
