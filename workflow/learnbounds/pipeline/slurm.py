"""What a run on Slurm must know of the cluster, and tell Snakemake."""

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
    found = re.search(rf"slurm_partition=\W*({_NAME})", " ".join(getattr(resources, "args", ())))
    return found[1] if found else None


def _partition_minutes(partitions: str | None) -> int | None:
    """The shortest time limit of these partitions, or that of the default one."""
    try:
        command = ["sinfo", "--noheader", "--format=%P %l"]
        listing = subprocess.run(command, capture_output=True, text=True, timeout=30, check=False)
    except (OSError, subprocess.TimeoutExpired):
        return None
    limits = []
    for name, limit in re.findall(r"^(\S+) +(\S+)", listing.stdout, re.MULTILINE):
        chosen = name.rstrip("*") in partitions.split(",") if partitions else name.endswith("*")
        if chosen and (time := re.fullmatch(r"(?:(\d+)-)?(?:(\d+):)?(\d+):\d+", limit)):
            days, hours, minutes = (int(part or 0) for part in time.groups())
            limits.append(max((days * 24 + hours) * 60 + minutes, 1))
    return min(limits, default=None)
