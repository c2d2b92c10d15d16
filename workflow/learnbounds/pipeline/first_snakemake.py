"""A Snakemake of its own for a run's first jobs, which runs them as the run's Snakemake would.

Their rules are `time_<study>` and `recheck_<study>`. They take what the user has set for the
study's own rule, as with `--set-resources simulate_probe:slurm_partition=gpu`. A check after an
edit under a pinned revision may instead be part of the main run, where its rule is `recheck`.
"""

import pickle
import sys
from argparse import Namespace
from contextlib import chdir, nullcontext
from pathlib import Path
from typing import Any

from learnbounds.pipeline import snakefile
from learnbounds.pipeline.display import Display
from learnbounds.pipeline.first_jobs import Submission
from learnbounds.pipeline.interrupts import stopping_jobs_on_interrupt
from learnbounds.pipeline.jobs import Jobs
from learnbounds.pipeline.progress import quiet_snakemake
from learnbounds.pipeline.snakemake_options import parse_options
from learnbounds.support import project
from learnbounds.support.processes import INTERRUPTED_STATUS

# These options say what to make, or to do something else. The others say how to run a job.
_FOR_THE_MAIN_RUN = """
    targets configfile batch forcerun prioritize until omit_from allowed_rules touch groups
    group_components immediate_submit report reporter report_after_run edit_notebook draft_notebook
    generate_unit_tests containerize archive unlock cleanup_metadata cleanup_shadow
    conda_cleanup_envs container_cleanup_images delete_all_output delete_temp_output
    print_compilation conda_create_envs_only runtime_profile logger
""".split()  # noqa: SIM905 - A line for each would fill a page.


def _run(jobs: Jobs, run: Path, submission: Submission) -> int:
    with chdir(submission.folder):
        parsed = parse_options(submission.options)
    with snakefile.handed_over(jobs, run) as config:
        own = ["--snakefile", str(project.FIRST_SNAKEFILE), "--workflow-profile", "none"]
        defaults = parse_options([*config, *own, "--profile", "none", "--nolock"]).values
        for name in (*_FOR_THE_MAIN_RUN, "snakefile", "directory", "config", "nolock"):
            setattr(parsed.values, name, getattr(defaults, name))
        _inherit_resources(parsed.values, jobs)
        quiet = quiet_snakemake(jobs, run, Display(sys.stderr))
        with nullcontext() if submission.verbose else quiet, stopping_jobs_on_interrupt(once=True):
            return parsed.execute()


def _inherit_resources(options: Namespace, jobs: Jobs) -> None:
    """What the user has set for a study's rule, such as its partition, holds for these jobs too.

    For a check, what is set for the rule `recheck` comes first.
    """
    for name, tasks in jobs.first_rules().items():
        task = tasks[0]
        sources = [jobs.simulations[task.study]]
        if task.stage == "recheck":
            sources.insert(0, "recheck")
        for source in sources:
            _inherit(options.set_resources, source, name)
            _inherit(options.set_threads, source, name)


def _inherit(settings: dict[str, Any], source: str, heir: str) -> None:
    """Give the rule `heir` the settings of the rule `source`, unless it has some of its own."""
    for rule in list(settings):
        # A Snakefile that uses ours as a module may have put a prefix on its rules.
        if rule == source or rule.endswith(f"_{source}"):
            settings.setdefault(heir, settings[rule])


if __name__ == "__main__":
    try:
        sys.exit(_run(*pickle.load(sys.stdin.buffer)))
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED_STATUS)
