"""The variables of the `fano` study, over broadcast axes. Arguments are not checked."""

import numpy as np
from scipy.special import ndtr

from learnbounds.families.backwards.theory.hard_moments import (
    LOG2,
    Moments,
    log_class_size,
    log_mean_count,
)
from learnbounds.families.backwards.theory.inequalities import fano_inequality
from learnbounds.families.backwards.theory.minimax import log_n_minimax, minimax_hazard
from learnbounds.families.backwards.theory.risk_gap import risk_gaps
from learnbounds.families.backwards.theory.upper_orders import upper_bound_orders
from learnbounds.support.arrays import Floats, Ints


def recovery_variables(
    input_dim: Ints, depth: Ints, rank: Ints, sigma: Floats, n_samples: Floats
) -> dict[str, Floats]:
    """Fano's bound on recovering the network, and the exact errors that it bounds."""
    moments = Moments(input_dim, depth, rank)
    log_size = log_class_size(input_dim, depth, rank)
    hazard = minimax_hazard(moments, sigma, n_samples)
    return {
        "log_class_size": log_size,
        "kl_max": 2 * moments.information / sigma**2,
        "fano_error": _fano_error(2 / sigma**2, n_samples, log_size),
        "n_recovery": _half_way_samples(sigma, log_size),
        "minimax_error": -np.expm1(-hazard),
        "minimax_recovery_error": -np.expm1(-hazard - moments.log_networks_per_mean),
        "log10_n_minimax": log_n_minimax(moments, sigma) / np.log(10),
        **upper_bound_orders(input_dim, depth, rank),
        **_isotropic_divergences(moments, sigma),
    }


def excess_risk_variables(
    input_dim: Ints, depth: Ints, rank: Ints, sigma: Floats, n_samples: Floats
) -> dict[str, Floats]:
    """The distance-based bound on recovering the mean, and the risk that a wrong mean costs."""
    moments = Moments(input_dim, depth, rank)
    log_means = log_mean_count(input_dim, rank)
    return {
        "log_mean_count": log_means,
        "distance_fano_error": _fano_error(2 / sigma**2, n_samples, log_means),
        "tight_fano_error": _fano_error(moments.information / (2 * sigma**2), n_samples, log_means),
        "n_excess_risk": _half_way_samples(sigma, log_means),
        "true_risk": ndtr(-moments.squared_norm / (sigma * np.sqrt(moments.score_variance))),
        "bayes_risk": ndtr(-np.sqrt(moments.information) / sigma),
        **risk_gaps(moments, sigma),
    }


def _isotropic_divergences(moments: Moments, sigma: Floats) -> dict[str, Floats]:
    """A member's KL divergence to N(0, σ²I), and Lemma A.8's bound on it with τ = σ."""
    depth = moments.depth
    head = moments.rank
    tail = moments.tail_size
    signal = moments.squared_norm / sigma**2
    variance = moments.tail_variance
    spread = head * (depth - np.log1p(depth)) + tail * (variance - 1 - np.log(variance))
    return {
        "kl_isotropic": (spread + signal) / 2,
        "kl_isotropic_upper": (depth * (head + tail / (tail + 1) ** 2) + signal) / 2,
    }


def _fano_error(nats_per_sample: Floats, n_samples: Floats, log_size: Floats) -> Floats:
    with np.errstate(over="ignore"):  # Infinite information gives the right bound, 0.
        return fano_inequality(nats_per_sample * n_samples, log_size)


def _half_way_samples(sigma: Floats, log_size: Floats) -> Floats:
    """The n at which Fano's bound, with 2/σ² nats for each sample, is one half."""
    return sigma**2 * (log_size - 2 * LOG2) / 4
