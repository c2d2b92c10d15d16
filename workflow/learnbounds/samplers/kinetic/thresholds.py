"""Every tuning number of the kinetic sampler, with its reason.

Few of the values follow from theory, so most comments say what a value is for, and not why it is
exactly that. Changing any of them changes the results for a seed. A *share* is a fraction of an
estimate's scale (see `reductions.energy_scale`), unless its comment names something else.
"""

from dataclasses import dataclass

# The chains advance in blocks of this many steps. They are tuned, checked for divergence and
# fetched from the device once in a block, because each of those costs time.
BLOCK_STEPS = 10


@dataclass(frozen=True)
class StepThresholds:
    """The step size, the friction and the batch size."""

    # The step size of the warm-up and of the first run at each nβ. The dynamics are unstable at 2.
    coarse_step: float = 1.1
    # Random draws are slow, so a weak friction is saved up until it would damp the momentum by
    # this much, and is then applied at once.
    damping_per_refresh: float = 0.3
    # However weak the friction is, the momentum is refreshed about once in this many steps.
    longest_refresh_gap: int = 5
    # Successive gaps are changed by these numbers of steps, because equal gaps would resonate.
    refresh_jitter: tuple[int, ...] = (0, 1, -1)
    # The share that minibatches may add to the energy at the coarse step. It is subtracted, but
    # the formula for it is exact only for a quadratic loss, so it has to be small.
    max_minibatch_bias: float = 0.16
    # That share is taken of the energy in this many of the latest blocks, since one is too noisy.
    recent_blocks: int = 8
    # The batch shrinks only once it is this many times too large, so that it does not keep
    # changing. Each new size costs JAX a compilation.
    batch_excess: float = 2


@dataclass(frozen=True)
class BatchFrictionThresholds:
    """When the friction of `batch_friction.py` is used, and with how many rows."""

    # Its steps are shorter by this factor. Unlike BAOAB, it overheats a direction that turns by θ
    # in a step by θ²/4. Shorter steps allow smaller batches, so they cost little.
    step_factor: float = 0.5
    # The standard deviation of z over the rows may be this at the coarse step, since the friction
    # is right only where the sigmoid is nearly straight.
    max_spread: float = 0.2
    # The kicks along the stiffest direction may have this variance. From about 4 the friction
    # overshoots, and is unstable.
    max_stiffest_variance: float = 2
    # The friction adds a quarter of the kicks' total variance to the virial. This variance for each
    # weight keeps that at half of what the virial's check allows.
    max_variance_per_weight: float = 0.04
    # A pass with the friction costs this many plain ones, because it runs the model twice.
    pass_cost: float = 1.5
    # It is taken up only if it is this many times cheaper, so that the choice is stable.
    least_gain: float = 1.2


@dataclass(frozen=True)
class GeometryThresholds:
    """How the curvature, the masses and the minibatches' noise are measured."""

    # The curvature is probed this many standard deviations away, where kinks count as the chain
    # feels them and float32 still resolves the difference.
    probe_distance: float = 3.0
    # A fresh measurement takes this many power iterations, and each tuning block adds one more.
    power_iterations: int = 6
    # A high curvature that has been seen fades only by this factor at each probe, since the
    # chains may come back to it.
    curvature_memory: float = 0.9
    # A probe that is not finite went too far. Raising the curvature by this factor shortens both
    # the next probe and the step.
    failed_probe_factor: float = 10
    # The weight of the newest value in the running means of the forces and of the noise.
    smoothing_rate: float = 0.25
    # The noise along a single direction is measured far more roughly, so its mean is longer.
    stiffest_smoothing_rate: float = 0.1
    # A weight's mass is at least this multiple of the mean, since a light weight takes long steps.
    lightest_mass: float = 0.5
    # It is at most this multiple of the mean, since a heavy weight hardly moves.
    heaviest_mass: float = 12.0
    # Measuring the noise costs a gradient, so after the warm-up it is done once in so many blocks.
    blocks_per_noise_measurement: int = 4


@dataclass(frozen=True)
class DivergenceThresholds:
    """When a block has diverged, and what is done about it."""

    # A block has diverged if the total energy rises by more than its own size, plus the number of
    # weights, plus this margin. The margin covers the thermal swings of a very small model.
    energy_margin: float = 50
    # This many standard deviations of the energy are allowed on top, for the minibatches' noise.
    noise_deviations: float = 10
    # That deviation is taken from this many steps at the block's start, before any blow-up.
    calm_steps: int = 2
    # A divergence shows that the curvature was underestimated, so it is raised by this factor.
    curvature_factor: float = 2
    # Tuning lets the curvature fall again, so all later steps are shortened by this factor too.
    step_factor: float = 0.9
    # After more divergences than this, shorter steps are not the cure, and the sampler gives up.
    max_divergences: int = 25


@dataclass(frozen=True)
class WarmupThresholds:
    """How the chains reach an nβ."""

    # The chains start at about this κ, where a relaxation takes only a few steps.
    first_condition: float = 30
    # The loss's part of κ counts as at least this, so that a flat loss gets a finite first nβ.
    least_loss_condition: float = 1e-6
    # nβ rises by a decade in this many blocks, so that the step size can follow the curvature.
    blocks_per_decade: int = 4
    # The least friction while nβ rises. The chains then have energy to lose in stiff directions.
    rising_friction: float = 0.3
    # After each decade the chains settle for this many relaxation times. With fewer, the estimate
    # reads high and then runs away.
    relaxations_per_decade: float = 2
    # While they settle, the friction is this number divided by the time in steps. That damps each
    # direction critically in its turn, from the stiffest to the flattest.
    friction_times_time: float = 4
    # That time starts at this many blocks, which keeps the first friction finite.
    first_settling_block: float = 1.5
    # It ends this many blocks after the relaxations are over, so at least one block is taken.
    extra_settling_blocks: float = 2
    # Past this κ, crossing the flat directions takes too many steps. They then count as frozen,
    # and the result holds only if the curve is flat, which shows that they do not matter.
    max_condition: float = 3e7
    # Frozen directions are given only the time that they would need at this κ.
    frozen_condition: float = 1e5
    # With a deadline, the warm-up hurries once it has used this fraction of the time, so that some
    # is left for draws.
    share_of_time: float = 0.4


@dataclass(frozen=True)
class RunThresholds:
    """How long a run is. Numbers of steps are those of each chain."""

    # A run first covers this many relaxation times, so that the flat directions are sampled.
    relaxations: int = 5
    # It has at least this many steps, because the checks need eight blocks or more.
    min_steps: int = 140
    # A run is not extended past this many steps, or twice as many while a check fails.
    max_steps: int = 20_000
    # The same limit for a brief run, which is only one point of a curve.
    max_brief_steps: int = 700
    # A run that fails a check is doubled, until it has this many times its first length.
    max_growth: int = 16
    # If the failure points to the step size, more steps are unlikely to help, so this is the limit.
    max_growth_at_long_step: int = 2
    # A run whose error is too large grows by at least this factor, so that it is not judged often.
    min_extension: float = 1.3
    # It grows by at most this factor, because the error of a short run is itself uncertain.
    max_extension: float = 2
    # If a relaxation takes more steps than this, one friction cannot serve both the stiff and the
    # flat directions. A run then alternates: it moves at low friction, and records at high.
    alternate_from: float = 150
    # The friction at which an alternating run records.
    recording_friction: float = 0.1
    # Each stretch that it records lasts a relaxation time divided by this, or `min_steps`.
    stretches_per_relaxation: int = 3
    # This many blocks are dropped before each stretch, while the stiff directions cool.
    burn_in_before_stretch: int = 3
    # Any other run drops one block in this many after the step was halved, since the chains are
    # still adapted to the longer step.
    blocks_per_burn_in_block: int = 5
    # It then drops at least this many blocks.
    min_burn_in: int = 2
    # The step is halved at most this often, because each halving doubles the cost.
    max_halvings: int = 5
    # With a deadline, the run at the coarse step stops refining its error after this fraction of
    # the time, because the finer run needs twice the steps for the same error.
    coarse_share_of_time: float = 1 / 3
    # The run at the coarse step only checks the finer one, so its error may be this much larger.
    coarse_error_factor: float = 1.5


@dataclass(frozen=True)
class CheckThresholds:
    """When an estimate is not trusted.

    A check fails only if it is off by enough to matter, and also by more than chance allows.
    """

    # The two halves of a run may differ by this share, which is as small as the usual error.
    drift: float = 0.01
    # They may also differ by this many standard errors.
    drift_errors: float = 3
    # The chains' means may have a standard deviation of this share.
    chain_spread: float = 0.02
    # They may also spread more, as long as split R̂ is below this.
    max_rhat: float = 1.15
    # A brief run has not had the time to cross the flat directions, so its chains differ more.
    max_brief_rhat: float = 1.5
    # The mean virial may differ from the number of weights by this fraction of that number.
    virial: float = 0.02
    # It may also differ by this many standard errors. They come from few values, so are rough.
    virial_errors: float = 4
    # Those values are the means of this many parts of each chain.
    virial_parts: int = 4
    # Halving the step may move the estimate by this share.
    step_shift: float = 0.03
    # It may also move it by this many standard errors.
    step_shift_errors: float = 2.5
    # Halving the step and the minibatches' variance leaves a quarter of the bias, which is a third
    # of the shift.
    bias_per_shift: float = 1 / 3
    # A standard error above this share is too large for the estimate to be useful.
    max_se: float = 0.05
    # A caller who asks for a coarse precision may get this many times that instead.
    max_se_per_precision: float = 2
    # The loss's rounding error times nβ may be this share, so that it stays below the usual error.
    max_rounding: float = 0.005
    # A curve is flat if it changes by less than this share over its last two decades.
    flatness: float = 0.03
    # The scale is at least this, so that an estimate of exactly 0 has tolerances above 0.
    min_scale: float = 1e-3
    # A short run's own mean hides some of its variance, so this many effective draws are deducted.
    lost_draws: float = 4
    # That deduction shrinks the effective sample size by at most this factor.
    max_ess_shrinkage: float = 3
    # The autocorrelation, and with it the standard error, can be estimated from this many blocks.
    min_blocks: int = 8


@dataclass(frozen=True)
class CurveThresholds:
    """Where a curve along nβ is measured, how precisely, and where it ends."""

    # Whether the curve is flat is seen from a brief run at the largest nβ divided by this.
    flatness_span: float = 100
    # Two estimates that are compared each need a smaller error, by this factor.
    comparison_gain: float = 2
    # Extrapolation magnifies errors, so the points of the fit need a smaller one, by this factor.
    extrapolation_gain: float = 3
    # Points count towards the limit from this κ on. Earlier ones are dominated by the localization.
    fit_from_condition: float = 300
    # The climb may end from this κ on, since a curve can look flat before a late rise.
    end_from_condition: float = 5e4
    # Each decade costs three times as much as the last, so a larger error will do further up. The
    # allowed error grows like κ to this power, which is by about a third in each decade.
    error_growth_exponent: float = 0.12
    # A flat loss never raises κ, so the climb also ends where nβ is this many times γ.
    max_nbeta_per_localization: float = 1e20
    # A curve that is this many standard errors below 0 is falling, and has no limit.
    negative_errors: float = 3
    # At most this share is added by extrapolation. If more is missing, the curve is not flat.
    max_remainder: float = 0.15
    # What the finer step changes is added to the limit only beyond this many standard errors.
    step_shift_errors: float = 2


@dataclass(frozen=True)
class LimitThresholds:
    """How a curve is extrapolated. These were chosen by trial, on deep linear networks."""

    # The fit has a limit, a rise and a ratio to find, so it needs this many points.
    min_points: int = 3
    # It takes only this many of the latest points, since the power law holds only late.
    max_points: int = 4
    # The smallest ratio of one decade's rise to the one before that is tried.
    min_ratio: float = 0.2
    # The largest such ratio. Five linear layers have 10^(−1/6), which is 0.68.
    max_ratio: float = 0.72
    # This many ratios are tried, which spaces them by 0.01.
    ratios: int = 53
    # The law is not exact, so a point may miss it by this fraction of its distance from the last.
    law_error: float = 0.02
    # No point's error counts as less than this share, which keeps the covariance invertible.
    min_error: float = 1e-3
    # The first decades rise faster than the law. This fraction of the whole rise, give or take as
    # much, is put down to that. Without it, deep networks read low by up to three standard errors.
    early_rise: float = 0.3
    # That early rise dies away by this ratio in each decade.
    early_ratio: float = 0.2
    # What is extrapolated has an error of this fraction of itself, besides that of the fit.
    remainder_error: float = 0.15
    # A χ² above this number of degrees of freedom shows that the errors were too small, and they
    # are widened to match.
    expected_misfit: float = 2
    # A χ² above this shows the start of another rise, so the curve is not flat.
    max_misfit: float = 10
    # A last point that is lower than the one before by this share shows the start of a descent.
    fall: float = 0.01
    # The fall must also exceed this many standard errors.
    fall_errors: float = 2.5


@dataclass(frozen=True)
class MomentThresholds:
    """How the moments of losses are recorded. Steps and draws are those of each chain."""

    # The errors come from between half of this many segments and all of them. More would cost
    # memory, and fewer would make the errors themselves noisy.
    segments: int = 32
    # The chains are pooled into at most this many lanes, so that each lane has several segments.
    lanes: int = 4
    # A run lasts at least this many relaxation times for each of its fewest slots. A segment then
    # lasts four or more, and says little about the next.
    relaxations_per_slot: float = 8
    # It has at least this many steps for each, which is enough for the checks of the energy.
    min_steps_per_slot: int = 40
    # However slow the chains are, they are first judged after this many steps for each.
    max_steps_per_slot: int = 2500
    # It has at least this many draws for each, since a mean of fewer products is far from normal.
    min_draws_per_slot: int = 8
    # A run is extended while neighbouring segments correlate by more than this. Among sixteen
    # independent ones, that takes two standard deviations even for a single entry.
    max_segment_correlation: float = 0.5
    # The errors are widened for a correlation of at most this, which keeps them finite.
    largest_segment_correlation: float = 0.9
    # This fraction of the covariances' errors is raised. It was chosen on a classifier of digits,
    # where intervals then cover equally well whether the losses' tails are light or heavy.
    raised_errors: float = 0.25
    # The fastest oscillation lasts eleven steps or more, so draws that are closer add nothing.
    min_gap: int = 4
    # A pass without a gradient costs this share of one with it.
    forward_cost: float = 0.4
    # Draws are collected until they hold this many values, since large products are faster.
    pending_values: int = 2**20
    # At the coarse step, minibatches may add this multiple of the noise share that is aimed for to
    # the energy. A quarter of that is left in the draws that count.
    bias_per_noise: float = 0.25
    # The run at the coarse step only checks the finer one, so this share is error enough.
    coarse_precision: float = 0.03
    # A run is not extended past this many draws, which bounds the time spent on pure noise.
    max_draws: int = 5000
    # For a noise share below this one, that limit grows as the draws that are needed do.
    usual_precision: float = 0.2
    # A run whose chains had not settled starts again at twice the length, at most this often.
    max_restarts: int = 3
    # Above this share, most of a result is noise.
    max_noise_share: float = 0.5


STEP = StepThresholds()
BATCH_FRICTION = BatchFrictionThresholds()
GEOMETRY = GeometryThresholds()
DIVERGENCE = DivergenceThresholds()
WARMUP = WarmupThresholds()
RUN = RunThresholds()
CHECKS = CheckThresholds()
CURVE = CurveThresholds()
LIMIT = LimitThresholds()
MOMENTS = MomentThresholds()
