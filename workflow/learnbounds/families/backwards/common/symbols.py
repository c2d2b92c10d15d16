"""The paper's symbol for each axis, and each learner's name in a sentence."""

SYMBOLS = {"input_dim": "p", "depth": "d", "rank": "r", "sigma": "σ"}
MEANINGS = {
    "p": "width of every layer",
    "d": "hidden layers",
    "r": "coordinates that a layer permutes",
    r"\sigma": "each layer's noise",
    "n": "samples",
}

# From the learner that knows most of the class to the one that knows least.
LEARNER_NAMES = {
    "decoder": "the best decoder",
    "sample_mean": "the sample mean",
    "lda": "LDA",
    "logistic": "logistic regression",
    "relu": "the ReLU network with no weight decay",
    "relu_tuned": "the ReLU network with tuned weight decay",
}
