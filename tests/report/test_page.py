import base64
import json
import zlib

import numpy as np
import pytest

import learnbounds as lb
from learnbounds.engine.decorator import DEFINED
from learnbounds.engine.discovery.registry import load_study
from learnbounds.report.explorer import pack_cubes
from learnbounds.report.findings import sweep_findings, sweep_trust
from learnbounds.report.typeset import mathematics, typeset, with_variables
from sweeps import FANO


@lb.study
def stuck(rng, *, size: int):
    return {"error": 1890 if size == 1 else 1 / size, "converged": size > 1}


def test_a_users_finding_leaves_flagged_cells_out_and_counts_them():
    cube, study = stuck.sweep(size=[1, 2, 4]), DEFINED["stuck"]
    (finding,) = sweep_findings(study, cube).values()
    assert finding.answer == "error runs from 0.25 to 0.5 over 2 cells without a flag."
    assert sweep_trust(study, cube, ["one"], []) == ("warning", "1 of 3 cells not converged", [])
    assert sweep_trust(study, cube.sel(size=[2]), [], []).text == "no standard errors"


@pytest.mark.parametrize(
    ("warnings", "source", "trust"),
    [
        ([], "YH", ("good", "no sampling error")),
        ([], "learnbounds", ("warning", "1 self-check failed")),
        (["stored cells differ"], "YH", ("warning", "1 warning")),
    ],
)
def test_only_our_own_violated_claims_and_warnings_cost_trust(warnings, source, trust):
    claims = [{"cells_violated": 1, "source": source}]
    assert sweep_trust(load_study("fano"), lb.fano_bounds(**FANO), warnings, claims)[:2] == trust


def test_fifty_cubes_share_one_budget_and_keep_exact_values_at_both_ends():
    cube = lb.fano_bounds(**FANO | {"n_samples": range(1, 500)})[["minimax_error", "true_risk"]]
    packed = pack_cubes({f"s{i}": (load_study("fano"), cube) for i in range(50)}, 150_000)
    assert sum(len(json.dumps(each)) for each in packed.values()) <= 150_000
    (sizes,) = (c["written"] for c in packed["s0"]["coordinates"] if c["name"] == "n_samples")
    sizes = list(map(float, sizes))
    assert (sizes[0], sizes[-1]) == (1, 499)
    assert len(sizes) < 499
    (text,) = (v["values"] for v in packed["s0"]["variables"] if v["name"] == "minimax_error")
    planes = np.frombuffer(zlib.decompress(base64.b64decode(text)), np.uint8).reshape(8, -1)
    expected = cube.minimax_error.sel(n_samples=sizes).values.ravel()
    np.testing.assert_array_equal(planes.T.copy().view("<f8").ravel(), expected)


@pytest.mark.parametrize(
    "text", ["<b>", r"$\text{<b>}$", r"$\href{https://example.org}{x}$", r"$\frac{$ <b>", "$5, $6"]
)
def test_text_and_mathematics_never_become_markup(text):
    assert "<b>" not in typeset(text)
    assert "href=" not in typeset(text)


def test_a_claims_variables_are_explained_and_its_formulas_typeset():
    page = with_variables(r"a_b is $\lambda^2$", {"a_b": '"mine"', "is": "a word"})
    assert page.startswith('<abbr title="&#34;mine&#34;">a_b</abbr> is <math>')
    assert "<msup><mi>λ</mi><mn>2</mn></msup>" in page


@pytest.mark.parametrize(
    ("latex", "letters"),
    [
        (r"\mathbf{Wx1}", "𝐖𝐱𝟏"),
        (r"\boldsymbol{\theta} \bm{x}", "𝜽𝒙"),
        (r"\mathcal{AB} \mathscr{L}", "𝒜ℬℒ"),
        (r"\mathbb{ER} \mathds{1}", "𝔼ℝ𝟙"),
        (r"\mathfrak{gR}", "𝔤ℜ"),
        (r"\mathsf{ab} \mathtt{ab} \mathit{ah}", "𝖺𝖻𝚊𝚋𝑎ℎ"),
        (r"\boldsymbol{\mathcal{A}}", "𝓐"),
        (r"\textbf{a1}", "𝐚𝟏"),
    ],
)
def test_each_alphabet_has_its_own_characters(latex, letters):
    assert mathematics(latex).striptags() == letters


def test_a_single_upright_letter_stays_upright():
    assert '<mi mathvariant="normal">d</mi>' in mathematics(r"\mathrm{d}x")
