"""Which figures a config has, and what its `plots:` section says of them."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from learnbounds.engine.axes.key_errors import errors_under
from learnbounds.engine.axes.keys import RESERVED
from learnbounds.engine.axes.kinds import SEED
from learnbounds.engine.axes.nones import distinct
from learnbounds.engine.axes.spelling import unknown_key
from learnbounds.engine.discovery.built_in import STUDY_NAMES
from learnbounds.engine.sweeps.sweep import Sweep
from learnbounds.plots.options import FigureOptions, Look
from learnbounds.support.errors import InputError

_DEFAULT_FIGURE_OPTIONS = ("x", "y", "hue")


@dataclass(frozen=True)
class FigureEntry:
    """One figure of a config.

    It is a study's own `plot` of the `sweeps`, or their default figure if `plot` is None, or the
    figure of a `dataset`. It `is_new` if the `plots:` section adds it under a name of the user's.
    One that is not `automatic` is drawn only if that section names it.
    """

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
    """List the figures to draw. `section` has options for all figures, and entries for some."""
    if not isinstance(section, Mapping | None):
        raise InputError("plots: give `key: value` lines, like `formats: [png, svg]`")
    entries = {str(key): entry for key, entry in (section or {}).items()}
    shared = {key: entries.pop(key) for key in Look.model_fields if key in entries}
    shared_labels = Look.parse(shared, "plots").labels
    existing = _existing_figures(sweeps, datasets)

    chosen = []
    for name in [*existing, *sorted(entries.keys() - existing.keys())]:
        entry = entries.get(name)
        if name not in existing and not (isinstance(entry, Mapping) and "sweep" in entry):
            unknown = unknown_key(name, [*existing, *Look.model_fields])
            raise InputError(f"plots: {unknown} (a new figure needs `sweep:`)")
        is_wanted = entry is not False if name in entries else existing[name].automatic
        if is_wanted:
            options = _options(name, entry, shared, shared_labels)
            figure = _new_figure(name, options, sweeps) if options.sweep else existing[name]
            chosen.append(_with_options(figure, options, sweeps))
    return chosen


def _existing_figures(
    sweeps: Mapping[str, Sweep], datasets: Collection[str]
) -> dict[str, FigureEntry]:
    """The figures that the sweeps and the data sets have without any `plots:` section."""
    candidates = [figure for sweep in sweeps.values() for figure in _figures_of(sweep)]
    for name in datasets:
        candidates.append(FigureEntry(f"selection_{name}", f"Tacit units for {name}", dataset=name))
    figures: dict[str, FigureEntry] = {}
    for figure in candidates:
        earlier = figures.get(figure.name)
        if earlier is None:
            figures[figure.name] = figure
        elif figure.name == figure.plot == earlier.plot:  # Built-in studies may share a figure.
            figures[figure.name] = replace(earlier, sweeps=(*earlier.sweeps, *figure.sweeps))
        else:
            raise InputError(f"two figures would be named {figure.name}; rename a sweep")
    return figures


def _figures_of(sweep: Sweep) -> Iterator[FigureEntry]:
    study = sweep.study
    plots = study.plots if _can_draw_study_plots(sweep) else []
    # A built-in study's own figures replace the default one, unless a setting varies.
    if not (study.plain_figures and plots) or sweep.grid.span(sweep.settings):
        yield FigureEntry(sweep.name, _titled(study.title, sweep), (sweep.name,))
    needs_prefix = sweep.name != study.name or not study.plain_figures
    for plot in plots:
        name = f"{sweep.name}_{plot.name}" if needs_prefix else plot.name
        title = _titled(plot.title, sweep)
        yield FigureEntry(name, title, (sweep.name,), plot.name, automatic=plot.automatic)


def _can_draw_study_plots(sweep: Sweep) -> bool:
    """A built-in study's figures need every axis to be a dimension that no other key follows."""
    return not sweep.study.plain_figures or all(map(sweep.grid.is_free, sweep.axes))


def _titled(title: str, sweep: Sweep) -> str:
    return title if sweep.name == sweep.study.name else f"{title} ({sweep.name})"


def _options(
    name: str, entry: Any, shared: dict[str, Any], shared_labels: dict[str, str]
) -> FigureOptions:
    """A figure's own options replace the shared ones, except that its labels add to theirs."""
    own = FigureOptions.parse({} if entry in (None, True) else entry, f"plots.{name}")
    merged = shared | own.model_dump(exclude_unset=True) | {"labels": shared_labels | own.labels}
    return FigureOptions.parse(merged, f"plots.{name}")


def _new_figure(name: str, options: FigureOptions, sweeps: Mapping[str, Sweep]) -> FigureEntry:
    if options.sweep is None or options.sweep not in sweeps:
        raise InputError(f"plots.{name}.sweep: {unknown_key(options.sweep, sweeps)}")
    sweep = sweeps[options.sweep]
    titles = {plot.name: plot.title for plot in sweep.study.plots if _can_draw_study_plots(sweep)}
    if options.figure and options.figure not in titles:
        known = f"give one of {', '.join(titles)}" if titles else "this sweep has only the default"
        raise InputError(f"plots.{name}.figure: {options.figure!r} is not allowed; {known}")
    title = titles[options.figure] if options.figure else sweep.study.title
    return FigureEntry(name, _titled(title, sweep), (sweep.name,), options.figure, is_new=True)


def _with_options(
    figure: FigureEntry, options: FigureOptions, all_sweeps: Mapping[str, Sweep]
) -> FigureEntry:
    """Check the options against the figure's sweeps, and attach them to it."""
    where = f"plots.{figure.name}"
    sweeps = [sweep for name, sweep in all_sweeps.items() if name in figure.sweeps]
    _check_options_apply(figure, options, where)
    _check_names(options, sweeps, where)
    return replace(
        figure,
        title=options.title or figure.title,
        sweeps=tuple(sweep.name for sweep in sweeps),
        options=options.model_copy(update={"slice": _checked_slice(options, sweeps, where)}),
    )


def _check_options_apply(figure: FigureEntry, options: FigureOptions, where: str) -> None:
    for key in _DEFAULT_FIGURE_OPTIONS:
        if getattr(options, key) and (figure.plot or figure.dataset):
            raise InputError(
                f"{where}.{key}: this figure has its own axes; add one with `sweep:` and `{key}:`"
            )
    if options.figure and not options.sweep:
        raise InputError(f"{where}.figure: also give `sweep:`, under a new name")


def _check_names(options: FigureOptions, sweeps: list[Sweep], where: str) -> None:
    """Refuse the keys and variables that the sweeps lack.

    What a user's study returns is known only once it has run. So a name that may be one of its
    results, or one of their dimensions, is checked when the figure is drawn.
    """
    coordinates = _coordinates(sweeps)
    used = [(option, name) for option, name in [("x", options.x), ("hue", options.hue)] if name]
    used += [("slice", name) for name in options.slice]
    for option, name in used:
        if name not in coordinates and not any(_may_return(sweep, name) for sweep in sweeps):
            raise InputError(f"{where}.{option}: {unknown_key(name, coordinates)}")
    variables = [variable.name for sweep in sweeps for variable in sweep.study.variables]
    if variables:
        for panel in options.panels:
            for name in panel:
                if name not in variables:
                    raise InputError(f"{where}.y: {unknown_key(name, variables)}")


def _checked_slice(options: FigureOptions, sweeps: list[Sweep], where: str) -> dict[str, Any]:
    """The slice, with a list of the sweeps' own values for each of their keys."""
    coordinates = _coordinates(sweeps)
    checked = dict(options.slice)
    for key, written in options.slice.items():
        if key not in coordinates:
            continue
        kind = SEED if key == "seed" else coordinates[key].study.keys[key].values
        grids = [sweep.grid for sweep in sweeps if key in sweep.grid.values]
        available = {value for grid in grids for value in distinct(grid.values[key])}
        with errors_under(where, "slice", key):
            checked[key] = kind.written(written)
            for value in checked[key]:
                if value not in available:
                    raise ValueError(
                        f"the sweep has no {key} of {value!r}; give a value that it has"
                    )
    return checked


def _coordinates(sweeps: list[Sweep]) -> dict[str, Sweep]:
    """The keys that are coordinates of the sweeps' cubes, each with a sweep that has it."""
    coordinates = {}
    for sweep in sweeps:
        for key, span in sweep.grid.spans.items():
            if span or key in sweep.axes:
                coordinates[key] = sweep
    return coordinates


def _may_return(sweep: Sweep, name: str) -> bool:
    study = sweep.study
    is_users_simulation = study.name not in STUDY_NAMES and study.simulation is not None
    return is_users_simulation and name not in (*study.keys, *RESERVED)
