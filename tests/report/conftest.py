import shutil

import pytest

from sweeps import FANO, ForkedSweep

PLUGIN = '''
import learnbounds as lb


@lb.study(seconds=0)
def probe(rng, *, size: int, sigma: float, kind: str):
    """Errors of <b>my</b> probe, for $5 or $10."""
    return {
        "error": sigma / size + 0.001 * rng.normal(),
        "lambda_max": 1.5 * sigma / size,
        "converged": float(size > 1),
    }
'''
KINDS = ["<img src=x onerror=alert(1)></script>", '=a,"b" & $c$ λ₁ 5%']
CONFIG = {
    "plugins": ["own.py"],
    "probe": {"size": [1, 2, 4], "sigma": [1e-5, 0.5], "kind": KINDS, "replicates": 4},
    "fano": FANO | {"n_samples": {"start": 1, "stop": 1500}},
    "plots": {
        "formats": "png",
        "labels": {"size": r"width $w_1$ & more", "error": "ε"},
        "sample_complexity": False,
        "risk_gap": False,
    },
}


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    """A finished run of a built-in study and of a user's, whose texts look like markup."""
    sweep = ForkedSweep(tmp_path_factory.mktemp("report"))
    (sweep.folder / "own.py").write_text(PLUGIN, encoding="utf-8")
    sweep.run(CONFIG)
    return sweep


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or shutil.which("google-chrome")
    assert program, "install Chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu"])
