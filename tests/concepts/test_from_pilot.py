"""Plans from a pilot, against the formula with true parameters and against simulated studies."""

import json
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from learnbounds import InputError, plan_from_pilot
from learnbounds.concepts.plan import search

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def world(monkeypatch):
    """The benchmark's simulator, whose fit shares no code with the planner."""
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    return lambda *numbers: import_module("planning_accuracy").World("", *numbers)


def pilot_of(world, seed=0):
    x, z = world.draw(world.pilot_rows, np.random.default_rng(seed))
    return x, *np.hsplit(z, [world.outputs])


def pilot(rows=2000, seed=0):
    """y follows x1, which c1 measures well and c2 badly. c3 measures x2, and c4 is noise."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 20))
    c = x[:, [0, 0, 1, 2]] * [1, 1, 1, 0] + [0.2, 1, 0.2, 1] * rng.normal(size=(rows, 4))
    return x, x[:, 0] + rng.normal(size=rows), c


def test_savings_are_the_formulas_with_the_true_parameters():
    rng, inputs, rows = np.random.default_rng(1), 12, 100_000
    s = rng.normal(size=(4, 2))
    root = np.tril(rng.normal(size=(4, 4)), -1) * 0.3 + np.diag([1, 2, 0.3, 0.5])
    x = rng.normal(size=(rows, inputs))
    z = x[:, :2] @ s.T + rng.normal(size=(rows, 4)) @ root.T
    plan = plan_from_pilot(x @ rng.normal(size=(12, 12)), z[:, :2], z[:, 2:], target_rmse=1.7)
    sigma = root @ root.T
    noise = np.trace(sigma[:2, :2])
    share = np.trace(s[:2] @ np.linalg.inv(s.T @ np.linalg.inv(sigma) @ s) @ s[:2].T) / noise
    both = plan.purchases[-1]
    error = (both.saving_high - both.saving_low) / 3.3
    assert both.saving == pytest.approx(1 - (3 + 10 * share) / 13, abs=4 * error)
    assert 0 < error < 0.01
    given = sigma[:2, :2] - sigma[:2, 2:] @ np.linalg.solve(sigma[2:, 2:], sigma[2:, :2])
    expected = np.sqrt([noise / 2, np.trace(given) / 2])
    found = [plan.noise_rmse, plan.noise_rmse_given_concepts]
    assert found == pytest.approx(expected, rel=4 / np.sqrt(2 * rows))


WORLDS = {
    "one concept": (20, 1, 1, 1, 0.2, 1.03),
    "two that help only together": (20, 1, 2, 1, 0.2, 1.05),
    "weak signal": (25, 3, 1, 0.3, 0.5, 1.02),
}


@pytest.fixture(params=WORLDS)
def planned(world, request):
    """A simulated world, and the plan from its pilot."""
    truth = world(*WORLDS[request.param], 20_000)
    return truth, plan_from_pilot(*pilot_of(truth), target_rmse=truth.target_rmse, concept_cost=0.2)


def test_the_concepts_that_the_outputs_follow_are_bought(planned):
    truth, plan = planned
    assert plan.best.concepts == ["c1", "c2"][: truth.hidden]


@pytest.mark.calibration
def test_the_planned_rows_reach_the_target(planned):
    truth, plan = planned
    allowed = (truth.target_rmse / plan.noise_rmse) ** 2 - 1
    for purchase in (plan.purchases[0], plan.best):
        bought = tuple(range(len(purchase.concepts)))
        excess = truth.errors(bought, len(bought) + purchase.tacit_dim, purchase.n_samples, 200) - 1
        assert excess.mean() == pytest.approx(allowed, abs=4 * excess.std() / np.sqrt(200))


def test_a_signal_below_the_noise_floor_is_not_planned_away():
    rng = np.random.default_rng(4)
    x, noise = np.hsplit(np.linalg.qr(rng.normal(size=(200, 51)))[0] * np.sqrt(200), [50])
    # The fit gains 1.3 times what chance gives, so the mean alone has an RMSE of 1.04 × noise.
    plan = plan_from_pilot(x, np.sqrt(1.3 * 50 / 149) * x[:, :1] + noise, target_rmse=1.17)
    assert (plan.output_rank, plan.best.tacit_dim) == (0, 1)
    assert plan.best.n_samples == plan.n_samples_least_squares


@pytest.mark.calibration
def test_intervals_cover_the_rows_that_least_squares_truly_needs():
    # With one output, the expected squared error is (1 + 1/n)(n − 2)/(n − N − 2) times the noise.
    needed = next(n for n in range(8, 999) if (1 + 1 / n) * (n - 2) / (n - 7) <= 1.1**2)
    rng, covered = np.random.default_rng(2), []
    for _ in range(60):
        x = rng.normal(size=(1000, 5))
        best = plan_from_pilot(x, x[:, 0] + rng.laplace(0, 0.5**0.5, 1000), target_rmse=1.1).best
        covered.append(best.n_samples_low <= needed <= (best.n_samples_high or np.inf))
    assert 0.9 - 3 * np.sqrt(0.09 / 60) < np.mean(covered) < 1


def test_concepts_are_ranked_and_only_the_useful_one_is_bought():
    plan = plan_from_pilot(*pilot(), target_rmse=1.05)
    assert [worth.name for worth in plan.ranking[:2]] == ["c1", "c2"]
    assert [worth.bought for worth in plan.ranking] == [True, False, False, False]
    assert max(abs(worth.saving) for worth in plan.ranking[2:]) < 0.01
    assert json.loads(json.dumps(plan.to_dict(), allow_nan=False))["best"]["concepts"] == ["c1"]


def test_prices_change_the_choice():
    def bought(**prices):
        return plan_from_pilot(*pilot(), target_rmse=1.03, **prices).best.concepts

    assert bought(concept_cost=20) == []
    assert bought(concept_cost=20, sample_cost=20) == ["c1"]
    assert bought(concept_prices={"c1": 20}) == ["c2"]
    assert bought(concept_cost=20, min_concepts=1) == ["c1"]


def test_many_concepts_are_searched_along_paths(world, monkeypatch):
    parts = pilot_of(world(20, 1, 3, 1, 0.1, 1.05, 2000))
    monkeypatch.setattr(search, "_MOST_TRIED_IN_FULL", 0)
    assert plan_from_pilot(*parts, target_rmse=1.05).best.concepts == ["c1", "c2", "c3"]


def test_a_target_below_the_noise_is_said_to_be():
    x, y, c = pilot()
    plan = plan_from_pilot(x, y, c, target_rmse=0.9)
    assert (plan.best, plan.reachable, plan.ranking[0].name) == (None, False, "c1")
    assert "below the noise" in plan.advice
    assert plan.chance_below_noise > 0.999
    near = plan_from_pilot(x, y, c, target_rmse=1.002 * plan.noise_rmse)
    assert near.best.n_samples_high is None
    assert "no number of rows is safe" in near.advice


def test_outlying_rows_raise_the_plan_with_a_warning():
    rng = np.random.default_rng(3)
    x = rng.normal(size=(150, 40))
    size = np.exp(rng.normal(size=(150, 1)))
    y = size * (x[:, :1] + rng.normal(size=(150, 1)))
    with pytest.warns(UserWarning, match="leave-one-out RMSE"):
        plan = plan_from_pilot(size * x, y, target_rmse=10)
    again = plan_from_pilot(size * x, y, target_rmse=1.1 * plan.noise_rmse)
    assert again.best.n_samples > 1.5 * 41 / (1.1**2 - 1) + 42


def test_names_frames_and_files_give_one_plan(tmp_path):
    x, y, c = pilot(300)
    names = [*(f"x{i + 1}" for i in range(20)), "y1", "c1", "c2", "c3", "c4"]
    frame = pd.DataFrame(np.column_stack([x, y, c]), columns=names)
    np.savez(tmp_path / "pilot.npz", x=x, y=y, c=c)
    expected = plan_from_pilot(x, y, c, target_rmse=1.2).advice
    for data in (frame, tmp_path / "pilot.npz"):
        assert plan_from_pilot("x*", "y*", "c*", data=data, target_rmse=1.2).advice == expected


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"target_rmse": 0}, "target_rmse: 0 is not possible"),
        ({"concept_prices": {"z": 1}}, "'z' matches no concept"),
        ({"concept_prices": {"c1": -1}}, "c1: -1 is not possible"),
        ({"min_concepts": 5}, "from 0 to 4"),
        ({"concepts": np.ones(2000)}, "'c1' is constant"),
        ({"concepts": 2 * pilot()[1]}, "'c1' is exactly collinear with 'y1'"),
        (dict(zip(("inputs", "outputs", "concepts"), pilot(30), strict=True)), "at least 35"),
    ],
)
def test_bad_input_is_refused(change, message):
    arguments = dict(zip(("inputs", "outputs", "concepts"), pilot(), strict=True), target_rmse=1.1)
    with pytest.raises(InputError, match=message):
        plan_from_pilot(**arguments | change)
