"""This machine's GPUs, and a job's claim to some of them.

Two jobs on one machine never share a GPU, even if they belong to different runs: the later one
waits. A claim ends with its process, and needs Linux. On a cluster, Slurm gives out the devices.
"""

import errno
import os
import re
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from itertools import takewhile

from learnbounds.support.errors import InputError
from learnbounds.support.wording import counted

VISIBLE = "CUDA_VISIBLE_DEVICES"
_DEVICE = re.compile(r"\d+|(GPU|MIG)-.+")
# If nvidia-smi has not answered by then, the machine is taken to have no GPU.
_LISTING_SECONDS = 60
# How often a waiting job looks for free devices.
_RETRY_SECONDS = 0.5


def usable_gpus() -> list[str]:
    """The devices that the user's CUDA_VISIBLE_DEVICES names, or else all of the machine's."""
    if VISIBLE not in os.environ:
        return list(_installed())
    entries = (entry.strip() for entry in os.environ[VISIBLE].split(","))
    # CUDA, too, stops at the first entry that names no device, such as -1.
    return list(dict.fromkeys(takewhile(_DEVICE.fullmatch, entries)))


def require_gpus(study: str, count: int) -> None:
    """Raise an `InputError` unless this machine has so many GPUs that may be used."""
    usable = len(usable_gpus())
    if usable >= count:
        return
    if VISIBLE in os.environ:
        found = f"{VISIBLE}={os.environ[VISIBLE]!r} names {usable or 'none'}"
    else:
        found = f"nvidia-smi lists {usable or 'none'} on this machine"
    raise InputError(
        f"{study} asks for {counted(count, 'GPU')}, and {found}; name enough of them in {VISIBLE}, "
        "run on a cluster with --slurm, or lower the study's gpus="
    )


@contextmanager
def claimed_gpus(count: int) -> Iterator[list[str]]:
    """Wait until `count` devices are free, and show this process and its children only those.

    No other job on this machine, of this run or another, can claim them until the block ends.
    """
    usable = usable_gpus()
    while True:
        with ExitStack() as claims:
            devices: list[str] = []
            for device in usable:
                if len(devices) < count and _claim(device, claims):
                    devices.append(device)
            if len(devices) == count:
                os.environ[VISIBLE] = ",".join(devices)
                yield devices
                return
        # It holds none while it waits. Otherwise two jobs could each wait for the other's.
        time.sleep(_RETRY_SECONDS)


def _claim(device: str, claims: ExitStack) -> bool:
    """Try to claim a device until `claims` is closed, and say whether that worked.

    The lock is a name in Linux's abstract socket namespace, and the socket never listens. Unlike a
    lock file, it needs no folder that all of the machine's users and jobs share. The system frees
    it when its process ends, however that happens.
    """
    lock = claims.enter_context(socket.socket(socket.AF_UNIX))
    try:
        lock.bind(f"\0learnbounds-gpu-{_identity(device)}")
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            raise
        return False
    return True


def _identity(device: str) -> str:
    """A device's UUID if it is known, since two allocations on a node may each have a device 0."""
    for index, uuid in _installed().items():
        if device == index or uuid.startswith(device):
            return uuid
    return device


@cache
def _installed() -> dict[str, str]:
    """The UUID of each GPU, by its index."""
    try:
        listing = subprocess.run(
            ["nvidia-smi", "-L"],
            capture_output=True,
            text=True,
            timeout=_LISTING_SECONDS,
            check=True,
        )
    except (OSError, subprocess.SubprocessError):
        return {}
    return dict(re.findall(r"^GPU (\d+):.*\(UUID: (\S+)\)", listing.stdout, re.MULTILINE))
