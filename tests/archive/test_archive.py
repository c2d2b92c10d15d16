import hashlib
import json
import shutil
import zipfile
from pathlib import Path

import bagit
import netCDF4
import pytest
import xarray as xr
from rocrate.rocrate import ROCrate

import learnbounds as lb
from learnbounds.config.reading import read_config_file
from sweeps import EVERY_STUDY, FANO, RISK, ForkedSweep, call, no_plots

FORMAT_1 = Path(__file__).with_name("format-1.zip")
CUBE = "data/cubes/risk.nc"


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    sweep = ForkedSweep(tmp_path_factory.mktemp("archived"), saves_library=True)
    sweep.run({"fano": FANO, "risk": RISK, "seed": 3})
    sweep.command("archive", "mon archive.zip", "--license", "CC-BY-4.0")
    sweep.archive = sweep.folder / "mon archive.zip"
    return sweep


def edited(archive, target, changes, reseal=False):
    """A copy with files replaced, added or (for None) removed, and perhaps fresh manifests."""
    with zipfile.ZipFile(archive) as source:
        files = {name.partition("/")[2]: source.read(name) for name in source.namelist()} | changes
    files = {name: content for name, content in files.items() if content is not None}
    if reseal:
        for manifest, payload in (("manifest-sha256.txt", True), ("tagmanifest-sha256.txt", False)):
            names = [
                n for n in files if n.startswith("data/") == payload and "tagmanifest" not in n
            ]
            lines = (f"{hashlib.sha256(files[name]).hexdigest()}  {name}\n" for name in names)
            files[manifest] = "".join(lines).encode()
    with zipfile.ZipFile(target, "w") as copy:
        for name, content in files.items():
            copy.writestr(name, content)
    return target


def test_bagit_and_rocrate_read_it(sweep, tmp_path):
    shutil.unpack_archive(sweep.archive, tmp_path)
    (bag,) = tmp_path.iterdir()
    assert bagit.Bag(str(bag)).validate()
    crate = ROCrate(bag / "data")
    assert crate.license == "CC-BY-4.0"
    assert crate.mainEntity.id == "provenance/source/Snakefile"
    listed = {entity.id for entity in crate.data_entities}
    assert {"cubes/fano.nc", "claims.csv", "report.html", "plots/risk_gap.pdf"} < listed
    assert {"provenance/config.yaml", "provenance/source/uv.lock"} < listed
    assert {str(path.relative_to(sweep.results)) for path in sweep.shards()} < listed
    pins = (bag / "data/provenance/requirements.txt").read_text()
    assert f"xarray=={xr.__version__}\n" in pins


def test_verify_names_each_changed_missing_and_extra_file(sweep, tmp_path):
    assert "intact" in call("verify", sweep.archive)
    changes = {CUBE: b"other", "data/claims.csv": None, "data/new.txt": b"", "bagit.txt": b""}
    bad = edited(sweep.archive, tmp_path / "bad.zip", changes)
    assert set(call("verify", bad, status=1).splitlines()[:-1]) == {
        f"changed: {CUBE}",
        "changed: bagit.txt",
        "missing: data/claims.csv",
        "extra: data/new.txt",
    }
    assert "damaged" in call("restore", bad, "--results", tmp_path / "r", status=2)
    assert not (tmp_path / "r").exists()
    bad.write_bytes(sweep.archive.read_bytes()[:5000])
    assert "cut short" in call("verify", bad, status=2)


def test_recomputing_catches_what_checksums_cannot(sweep, tmp_path):
    assert call("verify", sweep.archive, "--recompute", 3).count("3 cells; they agree") == 2
    cube = shutil.copyfile(sweep.results / "cubes/risk.nc", tmp_path / "risk.nc")
    with netCDF4.Dataset(cube, "a") as file:
        file["excess_risk"][:] *= 1.001
    forged = edited(sweep.archive, tmp_path / "forged.zip", {CUBE: cube.read_bytes()}, reseal=True)
    call("verify", forged)
    assert "excess_risk at input_dim=" in call("verify", forged, "--recompute", 1, status=1)


@pytest.mark.parametrize(("shift", "status"), [(0, 0), (0.1, 1)])
def test_other_random_draws_are_held_to_their_standard_errors(sweep, tmp_path, shift, status):
    other = lb.simulate_risk(**RISK, seed=4).assign_attrs(seed=3)
    other["excess_risk"] += shift
    other.to_netcdf(tmp_path / "risk.nc")
    changes = {CUBE: (tmp_path / "risk.nc").read_bytes()}
    rerun = edited(sweep.archive, tmp_path / "rerun.zip", changes, reseal=True)
    assert "4 drew other random numbers" in call("verify", rerun, "--recompute", 9, status=status)


def test_a_restored_store_is_extended_without_recomputing(sweep, tmp_path):
    restored = ForkedSweep(tmp_path, saves_library=True)
    call("restore", sweep.archive, "--results", restored.results)
    shutil.copyfile(restored.results / "provenance/config.yaml", tmp_path / "config.yaml")
    stamps = restored.stamps()
    restored.snakemake("archive")
    assert restored.written_since(stamps) <= {"report.html", "archive.zip"}
    call("verify", restored.results / "archive.zip")

    grown = RISK | {"depth": [1, 2]}
    assert "4 of 8 cells stored" in restored.run({"risk": grown, "seed": 3} | no_plots("risk"))
    xr.testing.assert_identical(restored.cube("risk"), lb.simulate_risk(**grown, seed=3))


def test_nothing_is_overwritten(sweep):
    stamps, content = sweep.stamps(), sweep.archive.read_bytes()
    assert "not empty" in call("restore", sweep.archive, "--results", sweep.results, status=2)
    assert "--force" in call("archive", sweep.archive, "--results", sweep.results, status=2)
    assert (sweep.stamps(), sweep.archive.read_bytes()) == (stamps, content)


def test_altered_results_are_not_archived(sweep, tmp_path):
    copy = sweep.copy(tmp_path / "copy")
    (copy.results / "claims.csv").write_text("edited")
    assert "claims.csv" in call("archive", tmp_path / "a.zip", "--results", copy.results, status=2)
    assert not (tmp_path / "a.zip").exists()


@pytest.mark.parametrize("name", ["../../../escaped", ".work/plans/a.pickle", "Snakefile"])
def test_restore_writes_only_results_and_only_inside_its_folder(sweep, tmp_path, name):
    manifest = json.loads((sweep.results / "provenance/manifest.json").read_bytes())
    manifest["files"][name] = ""
    changes = {f"data/{name}": b"", "data/provenance/manifest.json": json.dumps(manifest).encode()}
    bad = edited(sweep.archive, tmp_path / "bad.zip", changes, reseal=True)
    assert name in call("restore", bad, "--results", tmp_path / "results", status=2)
    written = [path for path in tmp_path.rglob("*") if path.is_file() and "lock" not in path.name]
    assert written == [bad]


@pytest.mark.parametrize("command", ["verify", "restore"])
def test_a_newer_format_is_refused(sweep, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    newer = edited(sweep.archive, tmp_path / "newer.zip", {"bag-info.txt": b"format_version: 3\n"})
    assert "format_version 3, and this release reads up to 2" in call(command, newer, status=2)


def test_the_format_1_archive_still_opens(tmp_path):
    """Never regenerate the fixture: it stands for the archives that users have published."""
    call("verify", FORMAT_1)
    restored = ForkedSweep(tmp_path)
    call("restore", FORMAT_1, "--results", restored.results)
    assert all(restored.cube(study).format_version == 1 for study in EVERY_STUDY)
    stored = restored.cube("fano")
    xr.testing.assert_allclose(stored, lb.fano_bounds(**json.loads(stored.config))[list(stored)])
    assert restored.shards("posterior")
    assert xr.load_dataset(restored.results / "selection/tiny.nc").sbic.size == 3
    config = read_config_file(restored.results / "provenance/config.yaml")
    del config["datasets"]  # Archives hold no tables.
    output = restored.run(config, "--dry-run")
    for study, cells in (("risk", 4), ("rlct_mcmc", 2), ("posterior", 2)):
        assert f"{study}: {cells} of {cells} cells stored, 0 to do" in output
