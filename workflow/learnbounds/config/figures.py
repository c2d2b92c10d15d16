"""Which figures a config has, and what its `plots:` section says of them."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

from learnbounds.engine.axes.keys import RESERVED
from learnbounds.engine.axes.kinds import SEED
from learnbounds.engine.axes.nones import distinct
from learnbounds.engine.axes.spelling import unknown_key
from learnbounds.engine.discovery.built_in import STUDY_NAMES
from learnbounds.engine.sweeps.sweep import Sweep
from learnbounds.plots.options import FigureOptions, Look
from learnbounds.support.errors import InputError

_OF_THE_DEFAULT_FIGURE = ("x", "y", "hue")


@dataclass(frozen=True)
class FigureEntry:
    """One figure: a study's `plot` of `sweeps`, their default figure, or that of a `dataset`."""

    name: str
    title: str
    sweeps: tuple[str, ...] = ()
    plot: str | None = None
    dataset: str | None = None
    options: FigureOptions = field(default_factory=FigureOptions)
    is_new: bool = False
    automatic: bool = True


def parse_figures(
    section: Any, sweeps: Mapping[str, Sweep], datasets: Collection[str]
) -> list[FigureEntry]:
    if not isinstance(section, Mapping | None):
        raise InputError("plots: give `key: value` lines, like `formats: [png, svg]`")
    entries = {str(key): entry for key, entry in (section or {}).items()}
    shared = {key: entries.pop(key) for key in Look.model_fields if key in entries}
    labels = Look.parse(shared, "plots").labels
    figures: dict[str, FigureEntry] = {}
    for figure in _automatic(sweeps, datasets):
        other = figures.setdefault(figure.name, figure)
        if other is not figure and not figure.name == figure.plot == other.plot:
            raise InputError(f"two figures would be named {figure.name}; rename a sweep")
        figures[figure.name] = replace(other, sweeps=tuple({*other.sweeps, *figure.sweeps}))
    chosen = []
    for name in [*figures, *sorted(entries.keys() - figures.keys())]:
        entry, where = entries.get(name), f"plots.{name}"
        if name not in figures and not (isinstance(entry, Mapping) and "sweep" in entry):
            fault = unknown_key(name, [*figures, *Look.model_fields])
            raise InputError(f"plots: {fault} (a new figure needs `sweep:`)")
        if entry is False or (name not in entries and not figures[name].automatic):
            continue
        own = FigureOptions.parse({} if entry in (None, True) else entry, where)
        written = own.model_dump(exclude_unset=True) | {"labels": labels | own.labels}
        options = FigureOptions.parse(shared | written, where)
        figure = _new(name, options, sweeps) if options.sweep else figures[name]
        used = [sweep for key, sweep in sweeps.items() if key in figure.sweeps]
        options = options.model_copy(update={"slice": _checked(figure, options, used, where)})
        names = tuple(sweep.name for sweep in used)
        chosen.append(
            replace(figure, title=options.title or figure.title, sweeps=names, options=options)
        )
    return chosen


def _automatic(sweeps: Mapping[str, Sweep], datasets: Collection[str]) -> Iterator[FigureEntry]:
    for name, sweep in sweeps.items():
        study, grid = sweep.study, sweep.grid
        plots = study.plots if _takes_plots(sweep) else ()
        if not study.plain_figures or not plots or grid.span(sweep.settings):
            yield FigureEntry(name, _titled(study.title, sweep), (name,))
        for plot in plots:
            own = name == study.name and study.plain_figures
            full_name = plot.name if own else f"{name}_{plot.name}"
            title = _titled(plot.title, sweep)
            yield FigureEntry(full_name, title, (name,), plot.name, automatic=plot.automatic)
    for name in datasets:
        yield FigureEntry(f"selection_{name}", f"Tacit units for {name}", dataset=name)


def _takes_plots(sweep: Sweep) -> bool:
    return not sweep.study.plain_figures or all(map(sweep.grid.is_free, sweep.axes))


def _titled(title: str, sweep: Sweep) -> str:
    return title if sweep.name == sweep.study.name else f"{title} ({sweep.name})"


def _new(name: str, options: FigureOptions, sweeps: Mapping[str, Sweep]) -> FigureEntry:
    if options.sweep is None or options.sweep not in sweeps:
        raise InputError(f"plots.{name}.sweep: {unknown_key(options.sweep, sweeps)}")
    sweep = sweeps[options.sweep]
    titles = {plot.name: plot.title for plot in sweep.study.plots if _takes_plots(sweep)}
    if options.figure and options.figure not in titles:
        known = f"give one of {', '.join(titles)}" if titles else "this sweep has only the default"
        raise InputError(f"plots.{name}.figure: {options.figure!r} is not allowed; {known}")
    title = titles.get(options.figure or "", sweep.study.title)
    return FigureEntry(name, _titled(title, sweep), (sweep.name,), options.figure, is_new=True)


def _may_return(sweep: Sweep, name: str) -> bool:
    study = sweep.study
    is_users = study.name not in STUDY_NAMES and study.simulation is not None
    return is_users and name not in (*study.keys, *RESERVED)


def _checked(
    figure: FigureEntry, options: FigureOptions, sweeps: list[Sweep], where: str
) -> dict[str, Any]:
    """The slice, as lists of the sweeps' own values. Refuses names that the sweeps lack.

    A name that may be a dimension of what a user's study returns is checked when it is drawn.
    """
    for key in _OF_THE_DEFAULT_FIGURE:
        if getattr(options, key) and (figure.plot or figure.dataset):
            raise InputError(
                f"{where}.{key}: this figure has its own axes; add one with `sweep:` and `{key}:`"
            )
    if options.figure and not options.sweep:
        raise InputError(f"{where}.figure: also give `sweep:`, under a new name")
    keys = {k: s for s in sweeps for k, span in s.grid.spans.items() if span or k in s.axes}
    variables = [variable.name for sweep in sweeps for variable in sweep.study.variables]
    for part, names, known in (
        ("x", filter(None, [options.x]), keys),
        ("hue", filter(None, [options.hue]), keys),
        ("slice", options.slice, keys),
        ("y", chain(*options.panels) if variables else (), variables),
    ):
        for name in names:
            may_be_returned = part != "y" and any(_may_return(sweep, name) for sweep in sweeps)
            if name not in known and not may_be_returned:
                raise InputError(f"{where}.{part}: {unknown_key(name, known)}")
    chosen = dict(options.slice)
    for key, written in options.slice.items():
        if key not in keys:
            continue
        own = keys[key].study.keys.get(key)
        held = {v for s in sweeps if key in s.grid.values for v in distinct(s.grid.values[key])}
        try:
            chosen[key] = (own.values if own else SEED).written(written)
            for value in set(chosen[key]) - held:
                raise ValueError(f"the sweep has no {key} of {value!r}; give a value that it has")
        except ValueError as error:
            raise InputError(f"{where}.slice.{key}: {error}") from None
    return chosen
