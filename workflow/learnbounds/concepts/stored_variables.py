"""The variables of a selection's netCDF file, which come from a `Selection` and its model."""

from typing import NamedTuple


class StoredVariable(NamedTuple):
    """An attribute of the same `name`, and how the file describes it."""

    name: str
    dims: tuple[str, ...]
    long_name: str
    equation: str
    units: str = "1"


_BY_UNITS = ("tacit_dim",)
_ERROR = "mean of (y − ŷ)² over rows and outputs, or the share of rows in the wrong class"
SELECTION_VARIABLES = (
    StoredVariable(
        "log_likelihood", _BY_UNITS, "maximised log-likelihood", "ℓᵢ at rank min(H₂ + i, N)"
    ),
    StoredVariable(
        "rlct",
        _BY_UNITS,
        "learning coefficient when every tacit unit is needed",
        "λᵢᵢ = H₂N/2 + Mk/2 + λ_R(N − k, i, M, i), k = min(H₂, N)",
    ),
    StoredVariable(
        "bic", _BY_UNITS, "Bayesian information criterion, larger is better", "ℓᵢ − λᵢᵢ log n"
    ),
    StoredVariable(
        "sbic",
        _BY_UNITS,
        "singular Bayesian information criterion, larger is better",
        "log Lᵢ, with Σ_{j≤i} (Lᵢ − Lᵢⱼ)Lⱼ = 0 and Lᵢⱼ = exp(ℓᵢ) n^(−λᵢⱼ) (log n)^(mᵢⱼ−1)",
    ),
    StoredVariable(
        "posterior", _BY_UNITS, "posterior probability under a uniform prior", "Lᵢ / Σ Lⱼ"
    ),
    StoredVariable(
        "best",
        (),
        "number of tacit units to use",
        "min(best_sbic, above_noise); a shrunk fit takes more if they predict clearly better",
    ),
    StoredVariable("best_sbic", (), "number of tacit units that sBIC chooses", "argmax sbic"),
    StoredVariable("best_bic", (), "number of tacit units that BIC chooses", "argmax bic"),
    StoredVariable("gain", ("added_unit",), "log-likelihood that a tacit unit adds", "ℓᵢ − ℓᵢ₋₁"),
    StoredVariable(
        "noise_floor",
        ("added_unit",),
        "gain that fitting noise passes about 1 time in 50",
        "Tracy-Widom approximation to the largest root of an (N − H₂ − i + 1) × (M − i + 1) block, "
        "or for heavy tails what shuffled rows gain",
    ),
    StoredVariable(
        "above_noise",
        (),
        "number of tacit units that gain more than noise would",
        "count of leading units with gain > noise_floor",
    ),
    StoredVariable("n_samples", (), "number of rows used", "n"),
    StoredVariable("n_dropped", (), "number of rows dropped for a missing value", "rows read − n"),
    StoredVariable("n_labelled", (), "number of rows used that have every concept", "at most n"),
    StoredVariable("ridge", (), "ridge penalty of the best model, in standardised columns", "α"),
    StoredVariable("cv_error", _BY_UNITS, "cross-validated error", _ERROR),
    StoredVariable(
        "cv_error_se", _BY_UNITS, "standard error of cv_error", "from its folds or rows"
    ),
    StoredVariable(
        "cv_log_loss", _BY_UNITS, "cross-validated loss of the class", "mean of −log p(y | x)"
    ),
    StoredVariable(
        "cv_concept_error", _BY_UNITS, "cross-validated error of concepts", "mean of (c − ĉ)²"
    ),
    StoredVariable("cv_least_squares", (), "cross-validated error of least squares", _ERROR),
    StoredVariable("cv_logistic", (), "cross-validated error of logistic regression", _ERROR),
    StoredVariable(
        "cv_cbm", (), "cross-validated error of a full CBM, fitted concepts first", _ERROR
    ),
    StoredVariable("cv_ridge", (), "cross-validated error of the fit that predicts best", _ERROR),
    StoredVariable(
        "cv_balanced_accuracy", _BY_UNITS, "cross-validated balanced accuracy", "mean recall"
    ),
    StoredVariable("base_error", (), "error of always answering the commonest class", _ERROR),
)
_BY_CLASS = ("concept", "output")
_GIVEN_CLASS = "given the class, a concept's mean or log-odds is slope·score + offset"
MODEL_VARIABLES = (
    StoredVariable(
        "input_to_output", ("output", "input"), "weight of an input on an output", "A₁B₁ + A₂B₂"
    ),
    StoredVariable("output_intercept", ("output",), "intercept of an output", "ȳ − (A₁B₁ + A₂B₂)x̄"),
    StoredVariable(
        "input_to_concept", ("concept", "input"), "weight of an input on a concept", "B₂"
    ),
    StoredVariable("concept_intercept", ("concept",), "intercept of a concept", "c̄ − B₂x̄"),
    StoredVariable(
        "concept_to_output", ("output", "concept"), "weight of a concept on an output", "A₂"
    ),
    StoredVariable(
        "input_to_tacit", ("tacit_unit", "input"), "weight of an input on a tacit unit", "B₁"
    ),
    StoredVariable(
        "tacit_to_output", ("output", "tacit_unit"), "weight of a tacit unit on an output", "A₁"
    ),
    StoredVariable(
        "identified_contrasts",
        ("contrast", "output"),
        "combination of outputs that no tacit unit moves",
        "U, with UA₁ = 0",
    ),
    StoredVariable(
        "identified_weights",
        ("contrast", "concept"),
        "identified weight of a concept on a combination of outputs",
        "UA₂",
    ),
    StoredVariable("input_centre", ("input",), "centre of an input", "x̄"),
    StoredVariable("output_centre", ("output",), "output at the inputs' centre", "ȳ"),
    StoredVariable("concept_centre", ("concept",), "concept's score at the inputs' centre", "c̄"),
    StoredVariable(
        "noise_covariance",
        ("target", "other_target"),
        "covariance of the errors in the outputs and then the concepts",
        "Σ",
    ),
    StoredVariable(
        "error_covariance", ("target", "other_target"), "covariance of held-out errors", "Σ′"
    ),
    StoredVariable("concept_rows", ("concept",), "held-out rows that have a concept", "at most n"),
    StoredVariable("binary", ("concept",), "whether a concept's score is its log-odds", "1 or 0"),
    StoredVariable("concept_slope", ("concept",), "slope of a concept on its score", _GIVEN_CLASS),
    StoredVariable("concept_trust", ("concept",), "power of a known concept's likelihood", "τ"),
    StoredVariable("concept_offset", _BY_CLASS, "offset of a concept in a class", _GIVEN_CLASS),
    StoredVariable("concept_sd", _BY_CLASS, "spread of a real concept in a class", _GIVEN_CLASS),
)
