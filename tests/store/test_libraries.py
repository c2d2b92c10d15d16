import json
import pickle

import pytest

from learnbounds.store.reads import libraries
from learnbounds.store.reads.libraries import LibraryVersions, providers


def forget_what_is_installed():
    for cached in (
        libraries._installed_version,
        libraries._all_versions,
        libraries._modules_by_library,
    ):
        cached.cache_clear()


@pytest.fixture
def info(tmp_path, monkeypatch):
    """The metadata of a library whose name differs from its folder's and from its module's."""
    folder = tmp_path / "Shiny.Tools-1.2.dist-info"
    folder.mkdir()
    (folder / "METADATA").write_text("Name: Shiny.Tools\nVersion: 1.2\n")
    (folder / "RECORD").write_text("_shiny.py,,\nshiny.cpython-311-x86_64-linux-gnu.so,,\n")
    (tmp_path / "leftover-3.dist-info").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    forget_what_is_installed()
    yield folder
    forget_what_is_installed()


def test_a_library_is_found_by_its_module_and_under_any_name_that_shards_have_for_it(info):
    entries = ["shiny.cpython-311-x86_64-linux-gnu.so", "sklearn", "numpy", "json", "learnbounds"]
    assert providers(entries) == ["numpy", "scikit_learn", "shiny_tools"]
    here = LibraryVersions()
    for versions in (here, pickle.loads(pickle.dumps(here))):
        assert versions.of("shiny.tools") == versions.of("shiny_tools") == "1.2"
        assert versions.of("leftover") is versions.of("absent") is None


def test_a_job_gets_the_versions_that_its_run_had_with_their_commits(info):
    origin = {"vcs_info": {"commit_id": "0123456789abcdef"}}
    (info / "direct_url.json").write_text(json.dumps(origin))
    for_job = pickle.dumps(LibraryVersions())
    (info / "direct_url.json").unlink()
    forget_what_is_installed()
    assert LibraryVersions().of("shiny_tools") == "1.2"
    assert pickle.loads(for_job).of("shiny_tools") == "1.2+0123456789ab"
