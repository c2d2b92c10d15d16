"""What the fork server of `forked` does once, so that no command or job has to do it again.

Nothing here may remember the environment or which libraries are installed, because tests change
those.
"""

import gc
import tempfile
from importlib import import_module, metadata
from pathlib import Path
from unittest import mock

import numba
from threadpoolctl import threadpool_info

import forked
import learnbounds as lb
from learnbounds.config.model import load_config
from learnbounds.engine.discovery.registry import STUDY_NAMES, load_study
from learnbounds.engine.randomness.references import users_modules
from learnbounds.plots.style import paper_style, save
from learnbounds.report.explorer import packed_plotly
from learnbounds.support import project
from learnbounds.support.fingerprint import script_key, source_key

MODULES = (
    "learnbounds.archive.writing",
    "learnbounds.cli.main",
    "learnbounds.cli.run",
    "learnbounds.pipeline.launch",
    "learnbounds.report.export",
    "learnbounds.report.page",
    "learnbounds.store.cubes",
    "pytest",  # Without xdist it is the main program, which multiprocessing imports in each fork.
    "scipy.stats",
    "snakemake.cli",
    "snakemake.workflow",
    "tqdm",
)

SOURCE_WITHOUT_LIBRARY = {
    name: path for name, path in project.source_files().items() if "learnbounds/" not in name
}


def hash_the_source():
    for script in project.SCRIPTS.glob("*.py"):
        script_key(script)
    for study in map(load_study, STUDY_NAMES):
        source_key(*study.modules, *study.reports)
        for plot in study.plots:
            source_key(*plot.modules)


def draw_a_figure():
    """The first study fills tables of integrals, and the first figure loads fonts and backends."""
    cube = lb.simulate_risk(input_dim=3, depth=1, rank=2, n_samples=[10, 100], trials=100)
    figure = lb.plot(cube)
    with tempfile.TemporaryDirectory() as folder, paper_style():
        for name in ("figure.png", "figure.pdf"):
            save(figure, Path(folder, name))


def read_the_libraries_metadata():
    """Each run parses all of it. The libraries that a test installs lie elsewhere."""
    parsed = {library._path: library.metadata for library in metadata.distributions()}
    parse = metadata.PathDistribution.metadata.fget
    metadata.PathDistribution.metadata = property(
        lambda library: parsed.get(library._path) or parse(library)
    )


def save_coarsely(figure, path, dpi=None):
    save(figure, path, forked.DPI)


mock.patch("learnbounds.plots.style.save", save_coarsely).start()
for module in MODULES:
    import_module(module)
load_config(project.DEFAULT_CONFIG)  # Reading a config imports its decoder late.
hash_the_source()
draw_a_figure()
read_the_libraries_metadata()
mock.patch("learnbounds.report.page.packed_plotly", return_value=packed_plotly()).start()
numba.njit(lambda: 0)()  # Numba loads most of itself on first use.
# These two resolve the path of everything that is loaded, which is slow in a watched worker.
threadpool_info()
users_modules("")
gc.freeze()  # A collection in a fork would otherwise copy every page of these libraries.
