"""The environment variables and libraries that stored rows were computed with.

A shard records the version of each library that its cells imported, and a slow hash of each
variable that the user's code read. No value is stored. If that code copies the environment or
starts a program, the variables that its strings name count too. The variables that only libraries
and programs had are recorded by one hash for them all, and a change there only prompts a recheck.

All are recorded as the command that started the run had them, and compared with the next command's.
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
from learnbounds.store.reads.libraries import LibraryVersions, providers
from learnbounds.support.child_site.sitecustomize import LIBRARY_VARIABLE, USER_VARIABLE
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


class EnvironmentUse:
    """The libraries and variables that a worker has used. `trees` are the user's parsed code."""

    def __init__(self, trees: Collection[ast.AST]) -> None:
        imported = {name.split(".")[0] for tree in trees for name in imported_names(tree, "")}
        # The entries of site-packages that it has read from. It reads no file of a module that its
        # supervisor has loaded, so those are added here. NumPy makes the draws of `rng`.
        self.installed = {"numpy", *(imported & sys.modules.keys())}
        self.user_variables: set[str] = set()
        self.library_variables: set[str] = set()
        # The study has copied the environment, or has started a program, which gets all of it.
        self.has_all_variables = False
        self.named_variables = _capitalised_words(trees)

    def add(self, header: Mapping[str, Any]) -> None:
        """Take in what an earlier attempt at the same job used."""
        self.installed |= header["imports"].keys()
        self.user_variables |= header["variables"].keys()
        if (names := header["other_variables"]["names"]) is None:
            self.has_all_variables = True
        else:
            self.library_variables.update(names)

    def note_variable(self, event: str, name: str) -> None:
        """Take in an event from the journal that `sitecustomize` writes."""
        if event == USER_VARIABLE:
            self.user_variables.add(name)
        elif event == LIBRARY_VARIABLE:
            self.library_variables.add(name)
        else:
            self.has_all_variables = True


@dataclass(frozen=True)
class Environment:
    """A command's variables, with a hash of each value, its libraries and its machine."""

    variables: Mapping[str, str]
    libraries: LibraryVersions
    host: str

    @classmethod
    def now(cls) -> "Environment":
        variables = environment_before_plugins()
        hashes = {name: key_of(variables[name]) for name in variables.keys() - _SET_FOR_EACH_JOB}
        return cls(hashes, LibraryVersions(), socket.gethostname())

    def record(self, use: EnvironmentUse) -> dict[str, Any]:
        """The part of a shard's header that says what its worker has used of this environment."""
        own = set(use.user_variables)
        others: list[str] | None = sorted(use.library_variables)
        if use.has_all_variables:
            own |= {name for name in use.named_variables if not _OF_A_TERMINAL.fullmatch(name)}
            others = None
        return {
            "variables": {name: self._digest([name]) for name in sorted(own)},
            "other_variables": {"names": others, "digest": self._digest_of_others(others)},
            "imports": {name: self.libraries.of(name) for name in providers(use.installed)},
        }

    def changes(self, header: Mapping[str, Any]) -> dict[str, str]:
        """A sentence for each recorded variable or library that differs, by a key for its state."""
        found = {}
        for name, recorded in header.get("variables", {}).items():
            digest = self._digest([name])
            if digest != recorded:
                found[key_of(name, digest)] = f"the environment variable {name} has changed"
        for name, recorded in header.get("imports", {}).items():
            version = self.libraries.of(name)
            if version != recorded:
                sentence = f"{name} was {recorded} and is now {version or 'absent'}"
                found[key_of(name, version)] = sentence
        return found

    def other_variables(self, header: Mapping[str, Any]) -> str:
        """A key for the variables that only libraries and programs had, or "" if none differs."""
        recorded = header.get("other_variables")
        if recorded is None:
            return ""
        digest = self._digest_of_others(recorded["names"])
        return "" if digest == recorded["digest"] else key_of(digest)

    def _digest_of_others(self, names: Collection[str] | None) -> str | None:
        """None for `names` stands for all variables."""
        if names is None:
            names = self.variables
        return self._digest([name for name in names if not _OF_A_TERMINAL.fullmatch(name)])

    def _digest(self, names: Collection[str]) -> str | None:
        """A slow hash of these variables' values, or None if none of them is set."""
        values = {name: self.variables[name] for name in sorted(names) if name in self.variables}
        return _slow_hash(json.dumps(values)) if values else None


def _capitalised_words(trees: Collection[ast.AST]) -> set[str]:
    """The words in the code's strings that may name a variable, as in "echo $SCALE"."""
    nodes = [node for tree in trees for node in ast.walk(tree)]
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    constants = (node for node in nodes if isinstance(node, ast.Constant))
    text = " ".join(str(node.value) for node in constants if node not in docstrings)
    return set(re.findall(r"\b[A-Z][A-Z0-9_]+\b", text))


@cache
def _slow_hash(text: str) -> str:
    salt = b"learnbounds"
    return hashlib.scrypt(text.encode(), salt=salt, n=_SCRYPT_COST, r=8, p=1, dklen=10).hex()
