"""The zip itself, for a results folder of a few bytes."""

import hashlib
import json
import mimetypes
import zipfile

import pytest

from learnbounds.archive.reading import open_archive
from learnbounds.archive.writing import write_archive
from learnbounds.support.errors import InputError

FILES = {
    "claims.csv": b"claim\n",
    "provenance/requirements.txt": b"snakemake-interface-common==1.0\nsnakemake==9.27.2\n",
    "provenance/source/Snakefile": b"",
}


@pytest.fixture
def results(tmp_path):
    digests = {name: hashlib.sha256(content).hexdigest() for name, content in FILES.items()}
    manifest = {"format_version": 1, "files": digests, "shards": []}
    for name, content in (
        FILES | {"provenance/manifest.json": json.dumps(manifest).encode()}
    ).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    return tmp_path


@pytest.mark.parametrize(
    ("name", "folder"), [("été v1.2.zip", "été v1.2"), ("data.zip", "data"), ("..zip", "archive")]
)
def test_it_unpacks_into_one_folder(results, name, folder):
    write_archive(results, results / name)
    with zipfile.ZipFile(results / name, "a") as file:
        assert {entry.partition("/")[0] for entry in file.namelist()} == {folder}
        file.writestr("bagit.txt", "")
    with open_archive(results / name) as archive:
        assert archive.faults() == ["extra, outside the bag's folder: 'bagit.txt'"]


def test_the_crate_gives_the_languages_version_and_its_own_media_types(results, monkeypatch):
    mimetypes.init()
    monkeypatch.setitem(mimetypes.types_map, ".csv", "application/vnd.ms-excel")
    write_archive(results, results / "a.zip")
    crate = json.loads(zipfile.Path(results / "a.zip", "a/data/ro-crate-metadata.json").read_text())
    entities = {entity["@id"]: entity for entity in crate["@graph"]}
    assert entities["claims.csv"]["encodingFormat"] == "text/csv"
    language = entities[entities["provenance/source/Snakefile"]["programmingLanguage"]["@id"]]
    # RO-Crate requires all three of a ComputerLanguage.
    assert (language["name"], language["version"]) == ("Snakemake", "9.27.2")
    assert language["url"]


def test_a_flipped_bit_in_any_header_is_reported_or_harmless(results):
    path = results / "a.zip"
    write_archive(results, path)
    content = path.read_bytes()
    with zipfile.ZipFile(path) as file:
        first = file.infolist()[0]
        local = range(30 + len(first.filename))
        central = range(file.start_dir, file.start_dir + 46 + len(first.filename))
    claims = content.rindex(b"a/data/claims.csv")
    places = [*local, *central, *range(claims - 46, claims), *range(-22, 0)]
    outcomes = set()
    for place in places:
        for bit in range(8):
            damaged = bytearray(content)
            damaged[place] ^= 1 << bit
            path.write_bytes(damaged)
            try:
                with open_archive(path) as archive:
                    faults = archive.faults()
                    assert all(fault.isprintable() for fault in faults)
                    assert faults or set(FILES) < set(archive.results_files())
                outcomes.add("faults" if faults else "intact")
            except InputError:
                outcomes.add("refused")
    assert outcomes == {"intact", "faults", "refused"}
