"""Where things are, relative to the results folder."""

import re
from collections.abc import Iterator
from pathlib import Path

SHARDS = "shards"
LOGS = "logs"
CLAIMS = "claims.csv"
REPORT = "report.html"
PROVENANCE = "provenance"
RESOLVED_CONFIG = f"{PROVENANCE}/config.yaml"
MANIFEST = f"{PROVENANCE}/manifest.json"
SOURCE = f"{PROVENANCE}/source"
# The configs that have run here. It holds absolute paths, and no hidden file is ever archived.
USAGE = f"{PROVENANCE}/.configs.json"
# What an archive holds.
ARCHIVED = ("cubes", "selection", "plots", SHARDS, CLAIMS, REPORT, PROVENANCE)
# Published files that someone changed are moved here before they are replaced.
EDITED = "edited"

# Everything under WORK can be rebuilt from the shards in moments.
WORK = ".work"
# Earlier releases left an empty file named `lock`, which filelock would take for a held lock.
LOCK = f"{WORK}/lock.owner"
PRODUCTS = f"{WORK}/products"
RUNS = f"{WORK}/runs"

_HASHED = re.compile(r"[0-9a-f]{20,}(-[0-9a-f]+)*")


def cube(sweep: str) -> str:
    return f"cubes/{sweep}.nc"


def selection(dataset: str) -> str:
    return f"selection/{dataset}.nc"


def plot(name: str, file_format: str) -> str:
    return f"plots/{name}.{file_format}"


def shard(stage: str, key: str) -> str:
    return f"{SHARDS}/{stage}/{key}.npz"


def checkpoint_key(key: str) -> str:
    """The key of the shard that holds the finished rows of the job `key` until all are done."""
    return f"{key}-0"


def product(rule: str, key: str) -> str:
    return f"{PRODUCTS}/{rule}/{key}"


def log(stage: str, key: str) -> str:
    return f"{LOGS}/{stage}/{key}.log"


def hashed(results: Path, pattern: str) -> Iterator[Path]:
    """The paths that match and are named by a hash, as ours are and a user's are not."""
    return (path for path in sorted(results.glob(pattern)) if _HASHED.fullmatch(path.stem))
