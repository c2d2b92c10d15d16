"""The environment variables and libraries that stored rows were computed with.

They are recorded as the command that started the run had them, and compared with the next one's.
So what Slurm or Snakemake sets for each job never counts as a change.
"""

import ast
import hashlib
import json
import re
import socket
import sys
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from learnbounds.engine.discovery.plugins import environment_before_plugins
from learnbounds.store.reads.libraries import installed_libraries, providers
from learnbounds.support.fingerprint import imported_names, key_of
from learnbounds.support.host import THREAD_VARIABLES

_SET_FOR_EACH_JOB = {*THREAD_VARIABLES, "CUDA_VISIBLE_DEVICES", "HDF5_USE_FILE_LOCKING"}
# These differ from one terminal to the next. They count only if the user's code asks for them.
_OF_A_TERMINAL = re.compile(
    r"_|(OLD)?PWD|SHLVL|HOME|USER|LOGNAME|HOSTNAME|COLUMNS|LINES|DISPLAY|TMPDIR|TE?MP|STY|PS1"
    r"|PYTHON(?!HASHSEED).*|(I?TERM|TMUX|WINDOW|SSH_|XDG_|DBUS_|SLURM|MPL|VSCODE_|JPY_|PYTEST_).*"
    r"|HDF5_PLUGIN_PATH"  # Importing netCDF4 sets it, as in a notebook that has opened a cube.
)
# About 20 ms for each guess at a value, since a variable may hold a password.
_SCRYPT_COST = 2**13


class WorkerUsage:
    """What a worker has used. `installed` are the names under which libraries' files lie.

    `trees` are the user's code. The `capitalised` words of its texts may name variables.
    """

    def __init__(self, trees: Collection[ast.AST]) -> None:
        imported = {name.split(".")[0] for tree in trees for name in imported_names(tree, "")}
        # A worker reads no file of a module that its supervisor has loaded. NumPy draws for `rng`.
        self.installed = {"numpy", *(imported & sys.modules.keys())}
        self.variables: set[str] = set()
        self.libraries_variables: set[str] = set()
        # The study has copied the environment, or has started a program, which gets all of it.
        self.has_all_variables = False
        nodes = [node for tree in trees for node in ast.walk(tree)]
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        texts = (str(n.value) for n in nodes if isinstance(n, ast.Constant) and n not in docstrings)
        self.capitalised = set(re.findall(r"\b[A-Z][A-Z0-9_]+\b", " ".join(texts)))

    def add(self, header: Mapping[str, Any]) -> None:
        """Take in what an earlier attempt at the same job used."""
        self.installed |= header["imports"].keys()
        self.variables |= header["variables"].keys()
        self.libraries_variables.update(header["other_variables"]["names"] or ())
        self.has_all_variables |= header["other_variables"]["names"] is None

    def note_variable(self, what: str, name: str) -> None:
        if what == "variable":
            self.variables.add(name)
        elif what == "library's variable":
            self.libraries_variables.add(name)
        else:
            self.has_all_variables = True


@dataclass(frozen=True)
class Environment:
    """`variables` has a hash of each value, and `libraries` each installed version."""

    variables: Mapping[str, str]
    libraries: Mapping[str, str]
    host: str

    @classmethod
    def now(cls) -> "Environment":
        variables = environment_before_plugins()
        hashes = {name: key_of(variables[name]) for name in variables.keys() - _SET_FOR_EACH_JOB}
        versions = {name: library.version for name, library in installed_libraries().items()}
        return cls(hashes, versions, socket.gethostname())

    def record(self, usage: WorkerUsage) -> dict[str, Any]:
        own, others = set(usage.variables), sorted(usage.libraries_variables)
        if usage.has_all_variables:
            own |= {name for name in usage.capitalised if not _OF_A_TERMINAL.fullmatch(name)}
        names = None if usage.has_all_variables else others
        return {
            "variables": {name: self._digest([name]) for name in sorted(own)},
            "other_variables": {"names": names, "digest": self._digest_of_others(names)},
            "imports": {name: self.libraries.get(name) for name in providers(usage.installed)},
        }

    def changes(self, header: Mapping[str, Any]) -> dict[str, str]:
        """What a shard's cells used that differs now, in words, by a key for its new state."""
        found = {}
        for name, digest in header.get("variables", {}).items():
            if (now := self._digest([name])) != digest:
                found[key_of(name, now)] = f"the environment variable {name} has changed"
        for name, then in header.get("imports", {}).items():
            if (version := self.libraries.get(name)) != then:
                found[key_of(name, version)] = f"{name} was {then} and is now {version or 'absent'}"
        return found

    def other_variables(self, header: Mapping[str, Any]) -> str:
        """A key for the variables that its libraries and programs had, or "" if none differs."""
        if (then := header.get("other_variables")) is None:
            return ""
        now = self._digest_of_others(then["names"])
        return "" if now == then["digest"] else key_of(now)

    def _digest_of_others(self, names: Collection[str] | None) -> str | None:
        names = self.variables if names is None else names
        return self._digest([name for name in names if not _OF_A_TERMINAL.fullmatch(name)])

    def _digest(self, names: Collection[str]) -> str | None:
        """None if none of them is set."""
        values = {name: self.variables[name] for name in sorted(names) if name in self.variables}
        return _slow_hash(json.dumps(values)) if values else None


@cache
def _slow_hash(text: str) -> str:
    salt = b"learnbounds"
    return hashlib.scrypt(text.encode(), salt=salt, n=_SCRYPT_COST, r=8, p=1, dklen=10).hex()
