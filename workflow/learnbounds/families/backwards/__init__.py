"""Yang and Honorio's backwards generative networks."""

# The order of the report. A study that is not named here comes after these.
READING_ORDER = (
    "fano",
    "risk",
    "learners",
)
