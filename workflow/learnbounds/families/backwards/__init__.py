"""Yang and Honorio's backwards generative networks, in which noisy layers turn a label into data.

"YH" and bare equation numbers refer to their paper. Its *hard class* has networks of width p and
depth d. Each layer permutes the first r coordinates, the *head*, and shrinks the others, the
*tail*. A *decoder* is an estimator that answers with a member of that class.
"""

# The order of the report. A study that is not named here comes after these.
READING_ORDER = (
    "fano",
    "risk",
    "learners",
)
