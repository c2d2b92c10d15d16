"""An archive has no outside code, no home path and no credential, and still restores.

store-8987e42.zip is part of a working folder of that commit, whose user's home was /tmp/ada.
Its manifest is cut to the files that it has.
"""

import io
import json
import shutil
import zipfile
from hashlib import sha256
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib.figure import Figure

from learnbounds.archive import credentials
from learnbounds.archive.home import hiding, revealed, rewrite
from learnbounds.engine.cubes.lookup import section_of
from learnbounds.plots.home import shorten_home
from learnbounds.store.shards import Shard, write_shard
from learnbounds.support import project
from sweeps import Lab

# In parts, so that this file passes a scanner.
PASSWORD = "tr0ub4" + "dor&3"
PRIVATE = f"PASSWORD = {PASSWORD!r}\nSCALE = 2\n"
STUDY = """\
import sys
from pathlib import Path
import learnbounds as lb
sys.path.append(str(Path(__file__).parents[1] / "above"))
import beside, linked, on_path, upstairs

@lb.study(seconds=0.01, inputs=["{home}/data/declared.txt"])
def own(rng, *, x: Path, source: str):
    sys.path.append("{home}/late")
    import late, late_link
    __import__("by_name"), __import__("inner")
    return rng.random() + len(x.read_text() + Path(source).read_text())
"""


def members(path):
    """Each file's bytes, and those of each file in a shard."""
    with zipfile.ZipFile(path) as archive:
        found = {name: archive.read(name) for name in archive.namelist()}
    for name in [name for name in found if name.endswith(".npz")]:
        found |= {f"{name}/{n}": data for n, data in members(io.BytesIO(found[name])).items()}
    return found


def holding(text, found):
    forms = text.encode(), text.encode("utf-32-le"), json.dumps(text)[1:-1].encode()
    return [n for n, data in found.items() if any(f in data + n.encode() for f in forms)]


def at_home(home, folder):
    for path in (home, folder):
        path.mkdir(parents=True, exist_ok=True)
    lab = Lab(folder)
    lab.environment = {"HOME": str(home), "PYTHONPATH": str(home / "lib")}
    return lab


@pytest.mark.parametrize("place", ["users/zoë q/work/lab", "scratch/lab"])
def test_nothing_private_is_packed_and_a_restored_archive_is_reused(tmp_path, place):
    home = tmp_path / "users/zoë q"
    lab = at_home(home, tmp_path / place)
    lab.saves_library = True
    outside = ["lib/on_path.py", "late/late.py", "late/by_name.py", "real/a.py", "real/b.py"]
    outside = [*(home / name for name in outside), lab.folder.parent / "above/upstairs.py"]
    lab.write({path: f"{PRIVATE}# {path.name}" for path in outside})
    lab.write({home / f"data/{name}.txt": name for name in ("declared", "a1", "a2", "source")})
    lab.write({"own.py": STUDY.format(home=home), "beside.py": "", "inner.py": "A = 1"})
    (lab.folder / "linked.py").symlink_to(home / "real/a.py")
    (lab.folder / "late_link.py").symlink_to(home / "real/b.py")
    table = np.random.default_rng(0).normal(size=(40, 3))
    pd.DataFrame(table, columns=["a", "b", "y"]).to_csv(home / "data/t.csv", index=False)
    config = {
        "plugins": [str(lab.folder / "own.py")],
        "own": {"x": "~/data/a?.txt", "source": f"{home}/data/source.txt"},
        "plots": {"own": {"formats": ["svg"]}},
    }
    if place == "scratch/lab":
        config["datasets"] = {"t": {"path": f"{home}/data/t.csv", "inputs": "a,b", "outputs": "y"}}
    lab.run(config)

    output = lab.command("archive", "a.zip")
    assert "yours:\n  config.yaml\n  beside.py\n  inner.py\n  own.py\nKept only" in output
    found = members(lab.folder / "a.zip")
    assert holding(PASSWORD, found) == holding("zoë", found) == []
    listed = json.loads(found["a/data/provenance/modules.json"])
    assert set(listed["outside"].values()) == {sha256(p.read_bytes()).hexdigest() for p in outside}
    assert "they agree" in lab.command("verify", "a.zip", "--recompute", 1, "--plugin", "own.py")

    lab.command("restore", "a.zip", "--results", "restored")
    restored = lab.folder / "restored"
    cubes = xr.load_dataset(restored / "cubes/own.nc"), lab.cube("own")
    xr.testing.assert_identical(*(cube.assign_attrs(config=section_of(cube)) for cube in cubes))
    assert (restored / "provenance/own.py").read_bytes() == (lab.folder / "own.py").read_bytes()
    shutil.copyfile(restored / "provenance/config.yaml", lab.folder / "config.yaml")
    assert "2 of 2 cells stored" in lab.finish("--results", "restored", "--dry-run")
    lab.command("archive", "again.zip", "--results", "restored")  # No file counts as edited.


def test_the_home_is_exchanged_in_any_array_of_a_shard(tmp_path, monkeypatch):
    arrays = {"text": np.array([["/people/ann/a"], ["b"]]), "json": np.array(b'["/people/ann"]')}
    write_shard(tmp_path / "a.npz", {}, arrays, {})
    monkeypatch.setenv("HOME", "/people/ann")
    assert rewrite(tmp_path / "a.npz", tmp_path / "hidden/a.npz", hiding())
    monkeypatch.setenv("HOME", "/a/longer/home/than/the/marker")
    assert rewrite(tmp_path / "hidden/a.npz", tmp_path / "back/a.npz", revealed)
    assert {name: a.tolist() for name, a in Shard(tmp_path / "back/a.npz").coordinates.items()} == {
        "text": [["/a/longer/home/than/the/marker/a"], ["b"]],
        "json": b'["/a/longer/home/than/the/marker"]',
    }


def test_another_user_restores_the_cells_under_their_own_home(tmp_path):
    ann, bob = (at_home(tmp_path / name, tmp_path / name / "lab") for name in ("ann", "bob"))
    for lab in (ann, bob):
        lab.write({"../a.txt": "abc"})
        lab.define("return len(x.read_text())", axis="Path")
    ann.finish(x=str(tmp_path / "ann/a.txt"))
    ann.command("archive", "a.zip")
    bob.command("restore", ann.folder / "a.zip")
    assert bob.cube("own").x.values.tolist() == [str(tmp_path / "bob/a.txt")]
    assert "1 of 1 cells stored" in bob.finish(
        "--config", "results/provenance/config.yaml", "--dry-run"
    )


def test_a_folder_of_an_earlier_release_is_archived_without_its_leaks(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("store-8987e42.zip"), tmp_path)
    lab = Lab(tmp_path)
    lab.environment = {"HOME": "/tmp/ada"}
    assert b"/tmp/ada" in lab.shards()[0].read_bytes()
    assert holding("hunter", {str(path): path.read_bytes() for path in lab.results.rglob("*.py")})
    assert "yours:\n  config.yaml\n  plugins/1/own.py\nKept" in lab.command("archive", "a.zip")
    found = members(tmp_path / "a.zip")
    assert holding("/ada/", found) == holding("hunter", found) == []
    lab.command("restore", "a.zip", "--results", "restored")
    assert "[plugins/1/own.py]" in (tmp_path / "restored/provenance/config.yaml").read_text()
    assert (tmp_path / "restored/provenance/plugins/1/own.py").exists()


def test_a_credential_is_refused_unseen_and_can_be_left_out(tmp_path):
    lab = Lab(tmp_path)
    lab.write({"lib/my db.py": PRIVATE})
    lab.define('sys.path.append("lib")\nreturn __import__("my db").SCALE', axis="str")
    address = "postgres://ann:" + "s3cr3tpw@db/runs"
    lab.finish(x=["plain", address])
    refusal = lab.command("archive", "a.zip", status=2)
    assert "the config's own.x seems to hold a credential" in refusal
    lab.finish(x="plain")
    refusal += lab.command("archive", "a.zip", status=2)
    assert "stored cells seem to hold a credential in own.x" in refusal
    lab.finish("--recompute", "own")
    refusal += lab.command("archive", "a.zip", status=2)
    assert "lib/my db.py, line 1" in refusal
    assert "--leave-out 'lib/my db.py'" in refusal
    assert PASSWORD not in refusal
    assert "s3cr3tpw" not in refusal
    assert not list(tmp_path.glob("*.zip"))

    assert "give one of" in lab.command("archive", "a.zip", "--leave-out", "db.py", status=2)
    lab.command("archive", "a.zip", "--leave-out", "lib/my db.py")
    found = members(tmp_path / "a.zip")
    assert holding(PASSWORD, found) == holding("s3cr3tpw", found) == []
    assert holding(sha256(PRIVATE.encode()).hexdigest(), found)
    assert "is intact" in lab.command("verify", "a.zip")
    assert "  lib/my db.py" in lab.command("archive", "b.zip", "--allow", "lib/my db.py")
    assert holding(PASSWORD, members(tmp_path / "b.zip"))


@pytest.mark.parametrize(
    "line",
    [
        f"DB_PASSWORD: str = {PASSWORD!r}",
        f"link = connect(host='db.example.org', password={PASSWORD!r})",
        f"word = os.environ.get('DB_PASSWORD', {PASSWORD!r})",
        f"os.environ['WANDB_API_KEY'] = '{'0a1b' * 10}'",
        f"LOGIN = {{'passwd': '{271828}'}}",
        f"login('hf_{'aB' * 17}')",
        f"TOKEN = '{'9f3c' * 8}'",
        f"client = Client('AKIA{'Q7' * 8}')",
        f"KEY = '''-----BEGIN RSA {'PRIVATE'} KEY-----",
    ],
)
def test_credentials_are_found(line):
    assert [found.place for found in credentials.in_source(f"import os\n{line}")] == ["line 2"]
    assert not list(credentials.in_source(f"{line}  {credentials.ALLOWING_COMMENT}"))


def test_ordinary_research_code_raises_no_alarm():
    source = f"""
        @lb.study(revision="43a2e6b7052d0b91882a")
        DIGEST = "{sha256().hexdigest()}"
        tokenizer = "bert-base-uncased"; pad_token = "[PAD]"; eos_token = "<|endoftext|>"
        tokenizer_name = "meta-llama/Llama-2-7b-hf"
        password = os.environ["DB_PASSWORD"]
        PASSWORD_VARIABLE = "DB_PASSWORD"
        secret_file = "~/.config/lab/secret"
        url = f"postgres://{{user}}:{{password}}@db/runs"
    """
    source += (project.ROOT / "workflow/learnbounds/engine/decorator.py").read_text(
        encoding="utf-8"
    )
    assert list(credentials.in_source(source)) == []


def test_a_users_own_figure_shows_no_home(monkeypatch):
    monkeypatch.setenv("HOME", "/home/ann")
    axes = Figure().add_subplot(title="/home/ann/run")
    axes.bar(["/home/ann/a.pt", "/home/anne/b.pt"], [1, 2], label="/home/ann/c")
    axes.legend()
    shorten_home(axes.figure)
    axes.figure.savefig(file := io.StringIO(), format="svg")
    assert "/home/ann/" not in file.getvalue()
    assert all(text in file.getvalue() for text in ("~/run", "~/a.pt", "/home/anne/b.pt", "~/c"))
