"""What a run on Slurm must know of the cluster, and tell Snakemake.

Shards, aggregation and data sets are submitted. Plots, claims and the report are made on the login
node. No job asks for more than the shortest time limit among the partitions that the options and
profiles name, and shards are cut to fit. A single cell that would pass the limit is refused.

The bundled profile watches jobs with `squeue`. That needs no accounting database, but needs
`MinJobAge` to be at least the default 300 seconds. Otherwise use `--slurm-status-command sacct`.
Slurm's plugin is an optional extra because, with no controller to answer it, it stalls every start
of Snakemake for several seconds.
"""

import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib.util import find_spec

from learnbounds.pipeline.packing import Packing
from learnbounds.pipeline.snakemake_options import for_our_snakefile, parse_options
from learnbounds.support.errors import InputError

_NAME = r"[\w@+.,:/-]+"
_TIME_LIMIT = re.compile(r"(?:(?P<days>\d+)-)?(?:(?P<hours>\d+):)?(?P<minutes>\d+):\d+")
# If `sinfo` has not answered by then, the partitions are taken to have no limit.
_SINFO_SECONDS = 30


def check_slurm() -> None:
    if find_spec("snakemake_executor_plugin_slurm") is None:
        raise InputError(
            "--slurm needs the slurm extra; run `pip install snakemake-executor-plugin-slurm`"
        )
    if shutil.which("sbatch") is None:
        raise InputError("--slurm: there is no sbatch on PATH; run on the cluster's login node")


def on_slurm(packing: Packing, options: Sequence[str], names: Mapping[str, str | None]) -> Packing:
    """`packing` for the cluster that Snakemake's `options` and the profiles among them describe.

    The account and partition in `names` go to the rules, since --default-resources would replace
    all of a profile's.
    """
    for name, value in names.items():
        if value and not re.fullmatch(_NAME, value):
            raise InputError(f"--{name}: {value!r} is not a Slurm name; check its spelling")
    parsed = parse_options(for_our_snakefile(options)).values
    default = names.get("partition") or _partition_in(parsed.default_resources)
    partitions = {default, *filter(None, map(_partition_in, parsed.set_resources.values()))}
    limits = (packing.max_runtime, *map(_partition_minutes, partitions))
    return replace(
        packing,
        max_runtime=min(filter(None, limits), default=None),
        on_cluster=True,
        slurm={f"slurm_{name}": value for name, value in names.items() if value},
        in_arrays=bool(getattr(parsed, "slurm_array_jobs", None)),
    )


def _partition_in(resources: object) -> str | None:
    """The partition that some of Snakemake's parsed resources name, if any."""
    text = " ".join(getattr(resources, "args", ()))
    found = re.search(rf"slurm_partition=\W*(?P<name>{_NAME})", text)
    return found["name"] if found else None


def _partition_minutes(partitions: str | None) -> int | None:
    """The shortest time limit of these comma-separated partitions, or that of the default one."""
    command = ["sinfo", "--noheader", "--format=%P %l"]
    try:
        listing = subprocess.run(
            command, capture_output=True, text=True, timeout=_SINFO_SECONDS, check=False
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    limits = []
    for name, limit in re.findall(r"^(\S+) +(\S+)", listing.stdout, re.MULTILINE):
        is_default = name.endswith("*")
        is_chosen = name.rstrip("*") in partitions.split(",") if partitions else is_default
        if is_chosen and (time := _TIME_LIMIT.fullmatch(limit)):
            days, hours, minutes = map(int, time.groups(default="0"))
            limits.append(max((days * 24 + hours) * 60 + minutes, 1))
    return min(limits, default=None)
