"""Concept bottleneck models and deep linear networks."""

# The order of the report. A study that is not named here comes after these.
READING_ORDER = (
    "rlct",
    "rlct_mcmc",
    "posterior",
    "estimators",
    "deep_rlct",
    "deep_rlct_mcmc",
    "nonlinear_rlct",
)
