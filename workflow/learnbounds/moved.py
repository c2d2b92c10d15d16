"""Keeps the former modules of public names importable, since programs and pickles name them."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_MOVED = {
    "studies.fano": "families.backwards.studies.fano",
    "studies.risk": "families.backwards.studies.risk",
    "studies.rlct": "families.pcbm.studies.rlct",
    "studies.rlct_mcmc": "families.pcbm.studies.rlct_mcmc",
    "studies.posterior": "families.pcbm.studies.posterior",
    "studies.rlct_from_weights": "families.pcbm.studies.rlct_mcmc.from_weights",
    "families.pcbm.rlct_from_weights": "families.pcbm.studies.rlct_mcmc.from_weights",
    "families.backwards.classifiers": "families.backwards.simulation.classifiers",
    "families.backwards.decoder_samples": "families.backwards.simulation.decoder_need",
    "theory.network": "families.backwards.theory.network",
    "theory.hard_class": "families.backwards.theory.hard_class",
    "theory.hard_moments": "families.backwards.theory.hard_moments",
    "theory.inequalities": "families.backwards.theory.inequalities",
    "theory.upper_orders": "families.backwards.theory.upper_orders",
    "theory.coefficients": "families.pcbm.theory.coefficients",
    "theory.planning": "concepts.plan.from_widths",
    "theory.regression": "concepts.fit.linear",
    "theory.sbic": "concepts.choose.rule",
    "theory.factor": "concepts.fit.linear",
    "families.backwards.classes.bounds": "bounds.api",
    "measure.api": "measure.rlct",
    "selection.api": "concepts.select",
    "selection.classifier": "concepts.fit.model",
    "selection.estimators": "concepts.estimators",
    "selection.factor": "concepts.fit.linear",
    "selection.fits": "concepts.fit.bottleneck",
    "selection.model": "concepts.fit.model",
    "selection.outputs.candidates": "concepts.fit.regressions",
    "selection.outputs.ridge": "concepts.fit.linear",
    "selection.regression": "concepts.fit.linear",
    "selection.result": "concepts.choose.selection",
    "selection.saving": "concepts.saved",
    "selection.summary": "concepts.fit.scan",
    "planning.advice": "concepts.plan.advice",
    "planning.asymptotic": "concepts.plan.from_widths",
    "planning.from_pilot": "concepts.plan.from_pilot",
    "engine.decorator": "engine.study",
    "errors": "support.errors",
    "project": "support.project",
}
# Python asks this finder last, so it stands in only for a package that is gone.
_PACKAGES = {name[:end] for name in _MOVED for end, letter in enumerate(name) if letter == "."}
_PREFIX = "learnbounds."


class _FormerModules:
    """A finder and loader for Python's import system."""

    def find_spec(self, name: str, _path: Any = None, _target: Any = None) -> ModuleSpec | None:
        former = name.removeprefix(_PREFIX)
        if name == former or former not in (*_MOVED, *_PACKAGES):
            return None
        return ModuleSpec(name, self, is_package=former not in _MOVED)  # type: ignore[arg-type]

    def create_module(self, _spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        if present := _MOVED.get(module.__name__.removeprefix(_PREFIX)):
            sys.modules[module.__name__] = import_module(_PREFIX + present)


def install() -> None:
    sys.meta_path.append(_FormerModules())
