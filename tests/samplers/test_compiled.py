"""The cache of compiled kernels never holds stale, foreign or mixed-up code."""

from typing import NamedTuple

import numba
import numpy as np
import pytest

from learnbounds.samplers import compiled
from learnbounds.support.arrays import Floats

MATRIX = np.array([[1.0, 2.0], [3.0, 4.0]])


class Scaled(NamedTuple):
    matrix: compiled.Matrix
    scale: float


def corner(scaled: Scaled) -> float:
    return scaled.scale * scaled.matrix[0, 1]


@pytest.fixture
def new_kernel(tmp_path, monkeypatch):
    """Makes a kernel of `corner` as a new process would."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(compiled, "source_key", lambda module: "source")

    def make():
        compiled._folder_for.cache_clear()
        return compiled.kernel()(corner)

    yield make
    compiled._folder_for.cache_clear()


def was_cached(kernel):
    assert kernel(Scaled(MATRIX, 0.5)) == 1
    return bool(kernel.dispatcher.stats.cache_hits)


def test_an_edit_to_any_imported_source_compiles_anew(new_kernel, monkeypatch):
    assert [was_cached(new_kernel()), was_cached(new_kernel())] == [False, True]
    monkeypatch.setattr(compiled, "source_key", lambda module: "edited source")
    assert not was_cached(new_kernel())


@pytest.mark.parametrize(
    ("setting", "value"), [("CPU_NAME", "generic"), ("CPU_FEATURES", ""), ("ENABLE_AVX", -1)]
)
def test_another_processor_has_another_cache(new_kernel, tmp_path, monkeypatch, setting, value):
    was_cached(new_kernel())
    monkeypatch.setattr(numba.config, setting, value)
    assert not was_cached(new_kernel())
    assert len(list(tmp_path.glob("learnbounds/*"))) == 2


def test_a_kernel_has_one_signature_so_that_jobs_cannot_mix_up_its_index(new_kernel, tmp_path):
    kernel = new_kernel()
    with pytest.raises(TypeError, match="No matching definition"):
        kernel(Scaled(np.asfortranarray(MATRIX), 0.5))
    assert kernel(Scaled(MATRIX, 0.5)) == 1
    assert len(list(tmp_path.rglob("*.nbc"))) == 1


def test_the_users_own_cache_settings_are_not_obeyed_and_not_changed(
    new_kernel, tmp_path, monkeypatch
):
    monkeypatch.setattr(numba.config, "CACHE_DIR", "theirs")
    monkeypatch.setattr(numba.config, "CACHE_LOCATOR_CLASSES", "InTreeCacheLocator")
    was_cached(new_kernel())
    assert list(tmp_path.glob("learnbounds/*/*/*.nbc"))
    assert numba.config.CACHE_DIR == "theirs"
    assert numba.config.CACHE_LOCATOR_CLASSES == "InTreeCacheLocator"


def test_a_kernel_runs_where_no_folder_can_be_written_to(new_kernel, monkeypatch):
    monkeypatch.setattr(compiled, "cache_folder", lambda preferred: None)
    assert [was_cached(new_kernel()), was_cached(new_kernel())] == [False, False]


def test_an_array_without_its_dimensions_is_refused(new_kernel):
    def first(values: Floats) -> float:
        return values[0]

    with pytest.raises(TypeError, match="Annotate an array with its number of dimensions"):
        compiled.kernel()(first)(np.ones(1))
