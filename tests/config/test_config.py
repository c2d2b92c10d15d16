import json

import pytest

from learnbounds import InputError
from learnbounds.config.model import load_config
from learnbounds.config.reading import to_yaml
from learnbounds.engine.discovery.built_in import STUDY_NAMES
from learnbounds.support import project

CLEAN = "seed: 10\nfano:\n  input_dim: [4, 8]  # σ\n  depth: 1\n  rank: 2\n  n_samples: 1000000\n"
AS_JSON = {"seed": 10, "fano": {"input_dim": [4, 8], "depth": 1, "rank": 2, "n_samples": 1e6}}


@pytest.fixture
def load(tmp_path):
    def loaded(content):
        path = tmp_path / "ma config é.yaml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_config(path).resolved()

    return loaded


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("1000000", "1e6"),
        CLEAN.replace("1000000", "1_000_000"),
        CLEAN.replace("1000000", "'1E+06'"),
        CLEAN.replace("seed: 10", "seed: 010"),
        CLEAN.replace("[4, 8]", "[8, 4.0, 8]"),
        CLEAN.replace("  ", "\u00a0\u00a0"),
        CLEAN.replace("\n", "\t\n"),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("σ", "é").encode("cp1252"),
        json.dumps(AS_JSON, indent="\t").encode("utf-8-sig"),
    ],
)
def test_files_as_people_save_them(load, content):
    assert load(content) == load(CLEAN)


def fano(**changes):
    keys = {"input_dim": 4, "depth": 1, "rank": 2} | changes
    return "fano:\n" + "".join(f"  {key}: {value}\n" for key, value in keys.items())


def risk(**changes):
    return fano(**changes).replace("fano", "risk")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (fano(dept=2), "fano: unknown key 'dept'; did you mean 'depth'?"),
        ("fanno: {}", "unknown key 'fanno'; did you mean 'fano'?"),
        (fano() + "  depth: 2\n", "line 5: duplicate key 'depth'"),
        ('{"seed": 1, "seed": 2}', "duplicate key 'seed'"),
        (fano(depth="[]"), "fano.depth: the axis is empty"),
        (fano(depth=""), "fano.depth: the axis is empty"),
        (fano(depth="{start: 3, stop: 1}"), "fano.depth: the axis is empty"),
        (fano(depth="{start: 1, stpo: 3}"), "did you mean 'stop'?"),
        (fano(depth="{start: 1, stop: 3, step: 0}"), "fano.depth: step: 0 is not allowed"),
        (fano(depth=1.5), "fano.depth: 1.5 is not allowed; give a whole number"),
        (fano(depth="[1, true]"), "fano.depth: true is not allowed"),
        (fano(depth="[[1]]"), "fano.depth: [1] is not allowed"),
        (fano(sigma=0), "fano.sigma: 0 is not allowed"),
        (fano(sigma=".nan"), "fano.sigma: nan is not allowed"),
        (fano(sigma="0,5"), "fano.sigma: '0,5' is not allowed"),
        (fano(sigma="{start: 1, stop: 2}"), "needs step or num"),
        (fano(n_samples="1e400"), "fano.n_samples: inf is not allowed"),
        (fano(n_samples=2.5), "fano.n_samples: 2.5 is not allowed"),
        (fano(n_samples="{start: 1, stop: 1e300}"), "fano.n_samples: the axis is past the limit"),
        (fano(rank=5), "no cell is possible; give values with rank ≤ input_dim"),
        (
            fano(depth="{start: 1, stop: 1e6}", rank="{start: 1, stop: 1e6}"),
            "1,000,000,000,000 cells",
        ),
        ("fano: {depth: 1, rank: 1}", "fano.input_dim: this key is missing"),
        ("fano:\n", "fano.input_dim: this key is missing"),
        ("fano:\n\tdepth: 1", "line 2: YAML does not allow tabs"),
        ("fano: [1", "line 1"),
        ("", "there is nothing to run"),
        ("- fano", "give `key: value` lines"),
        (b"PK\x03\x04\x00", "not YAML or JSON"),
        ("keep: {fano: false}\n" + fano(), "keep: give the names of sweeps"),
        ("seed: -1\n" + fano(), "seed: -1 is not allowed"),
        (risk(sampler="layer"), "risk.sampler: 'layer' is not allowed; give 'sufficient' or"),
        (risk(sampler="layers", n_samples="1e12"), "use `sampler: sufficient`"),
        (risk(sampler="layers", n_samples="1e7", trials="1e9"), "days on one core"),
        (risk(depth="{start: 1, stop: 2000}", rank="{start: 1, stop: 2000}"), "4,000,000 models"),
        ("seed: [1, 2]\n" + fano(), "a sweep's own `seed` may be a list"),
        (fano(cell_timeout=5), "fano.cell_timeout: this key applies to the whole config; put it"),
        (fano(rank="[1, input_dim // 2]"), "'input_dim // 2' is arithmetic, which cannot stand"),
        (fano(rank="input_dim / 3"), "To keep the result whole and in range, use //, round"),
        ("datasets: {x: {no_groups: true}}", "write `groups: false`"),
        ("datasets: {../x: {}}", "cannot name a file"),
        (
            "rlct: {input_dim: 1, output_dim: 1, tacit_dim: 1, concept_dim: 1, true_rank: 1, "
            "output_classes: 1}",
            "rlct: output_classes: one class",
        ),
    ],
)
def test_bad_input_gets_one_line_that_names_the_key(load, content, message):
    with pytest.raises(InputError) as refusal:
        load(content)
    assert message in str(refusal.value)
    assert "ma config é.yaml" in str(refusal.value)
    assert "\n" not in str(refusal.value)


def test_the_default_config_has_every_study_and_survives_being_resolved(load):
    resolved = load_config(project.DEFAULT_CONFIG).resolved()
    assert set(STUDY_NAMES) < set(resolved)
    assert load(to_yaml(resolved)) == resolved
    text = project.DEFAULT_CONFIG.read_text(encoding="utf-8")
    assert all(f"{key}:" in text for study in STUDY_NAMES for key in resolved[study])
