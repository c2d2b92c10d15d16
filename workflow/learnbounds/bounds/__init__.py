"""Bounds on the minimax error of any finite class of distributions. Start with `api.py`.

One member of the class is the *truth*, and generates the data. An estimator sees the data and gives
an *answer*. An answer *serves* a truth if it counts as correct for that truth.

There are two simulations. `experiment.py` handles linear networks through their sufficient
statistics, and `sampled.py` handles any other family by drawing rows. Both apply the Bayes rule of
`rule.py`, and both let `worst.py` search for the truth at which that rule fails most often.
"""
