"""Draws a study's figure or the default one, on a slice and with a user's choices."""

import re
import textwrap
from contextlib import suppress
from typing import Any

import xarray as xr
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.mathtext import MathTextParser
from matplotlib.text import Text

from learnbounds.engine.axes.labels import cell_label
from learnbounds.engine.axes.spelling import unknown_key
from learnbounds.engine.cubes.failures import failed_checks, with_flags
from learnbounds.engine.cubes.lookup import headline, plain_cubes, possible_cells, result_dims
from learnbounds.engine.declaration.study import Study
from learnbounds.engine.decorator import DEFINED
from learnbounds.engine.discovery.built_in import STUDY_NAMES
from learnbounds.engine.discovery.plugins import RUN_ORIGINS, load_plugin
from learnbounds.engine.discovery.registry import load_study
from learnbounds.engine.statements.quoting import as_written
from learnbounds.plots import default
from learnbounds.plots.flags import FAR_FROM_LIMIT, NOT_CONVERGED, estimates, flag_counts
from learnbounds.plots.options import FigureOptions
from learnbounds.plots.slicing import read_values, sliced
from learnbounds.plots.style import Drawing, as_drawing, literal, paper_style, ready_to_show
from learnbounds.support.errors import InputError

# Older files lack these, and the studies' figures draw without them.
_ADDED_LATER = ("near_limit", "rhat_rank")
# About this many characters of a legend's title fit in an inch.
_TITLE_CHARACTERS_AN_INCH = 15
# A narrower figure, as for one column of a paper, has no room to say why values are ringed.
_LEAST_INCHES_FOR_CAUSE = 5
# The value in a text such as "estimator = sequential, depth = 2".
_AXIS_VALUE = re.compile(r"(?<= = )[^,]+")


def plot(cube: xr.Dataset, name: str | None = None, **slice: Any) -> Figure:
    """A Matplotlib figure of any cube, or of a slice of it.

    The default figure has a panel for each main variable, against `n_samples` or the longest
    numeric axis, with up to ten lines for another axis. It holds the other axes at a middle value
    and says which, avoiding a slice whose lines are 0 throughout. A dimension that a study returns
    serves as any axis does. An axis that holds None is drawn as categories.

    Bars are ±2 standard errors. An orange cross marks a cell that has not converged, and a ring one
    that is far from its limit. Only estimates are marked: the variables with a standard error or,
    if none has one, all but the formulas.

    Parameters
    ----------
    cube
        What `run` or a study's function returns, or a file of `cubes/` opened with xarray.
    name
        One of the study's figures, such as "error_curves", or a variable to draw against the
        axes. By default, the study's first figure, or else its main variables.
    **slice
        A value, a list or a `slice` for any coordinate, and any of the options below.

    Other Parameters
    ----------------
    x, hue : str
        The default figure's horizontal axis, and the axis that has a line for each value.
    y : str or list
        The default figure's variables. With `[["a", "b"], "c"]`, the first two share a panel.
    xscale, yscale : "linear" or "log"
        The default figure's scales. By default they follow from the values.
    title, xlabel, ylabel : str
        Text in place of the figure's own. `$…$` is mathematics.
    labels : dict
        New text for an axis, a value of an axis, a variable or any text of the figure.
    size : two numbers
        The width and height in inches. By default they follow from the number of panels.

    Notes
    -----
    The config's `plots:` section takes the same options under the name of each figure, and these:

    - `slice`: the values of each axis to keep, where `null` selects None.
    - `formats`: any of `png`, `pdf`, `svg` and `eps`. The default is `[png, pdf]`.
    - `dpi`: dots an inch, by default 200.
    - `sweep`: makes a new figure of this sweep.
    - `figure`: with `sweep`, one of the study's figures in place of the default figure.

    `formats`, `size`, `dpi` and `labels` may also stand at the top of the section, for every
    figure. `NAME: false` leaves a figure out, and `NAME: true` asks for one that is drawn only on
    request. Changing the section redraws figures and computes nothing else.

    A run draws a built-in study's own figures, as `<sweep>_<figure>` if the sweep has a name of its
    own. With a list of settings or seeds it draws them at the last values, and adds the default
    figure. With zipped or derived axes it draws the default figure alone. The figures are these,
    with those on request in brackets:

    - `fano`: `error_curves`, which `risk` shares, `sample_complexity`, `risk_gap`
    - `learners`: `learner_curves`, `learner_samples`
    - `rlct`: `rlct_concepts`, `gain_map`, (`learning_curves`)
    - `rlct_mcmc`: `sampled_rlct`, `tacit_concepts`
    - `posterior`: `posterior_generalization`, `posterior_free_energy`
    - `estimators`: `estimator_coefficients`, (`estimator_errors`)
    - `deep_rlct`: `deep_depth`, (`deep_bottleneck`)
    - `deep_rlct_mcmc`: `deep_sampled`
    - `nonlinear_rlct`: `sampled_networks`, (`activation_gain`)

    Examples
    --------
    >>> import learnbounds as lb
    >>> cube = lb.fano_bounds(input_dim=[4, 8], depth=1, rank=2, n_samples=[10, 100, 1000])
    >>> figure = plot(cube, "minimax_error", input_dim=8)
    >>> figure.axes[0].get_xlabel()
    'n samples'
    """
    if not isinstance(cube, xr.Dataset):
        raise InputError(f"cube: give one xarray Dataset, not a {type(cube).__name__}")
    study = _study_of(cube)
    cube = _with_dimensions(cube)
    if study:
        cube = with_flags(study, cube)
    keys = [key for key in slice if key in FigureOptions.model_fields and key not in cube.coords]
    chosen = {key: slice.pop(key) for key in keys}
    options = FigureOptions.parse(chosen | {"slice": slice})
    figures = _drawable_figures(study, cube)
    if name is None and figures and not (options.x or options.y or options.hue):
        name = figures[0]
    if name is not None and name not in figures:
        if name not in cube.data_vars:
            raise InputError(f"name: {unknown_key(name, [*figures, *map(str, cube.data_vars)])}")
        options = options.model_copy(update={"y": [name]})
        name = None
    with paper_style():
        return ready_to_show(draw([(study, cube)], name, options).figure)


def _drawable_figures(study: Study | None, cube: xr.Dataset) -> list[str]:
    """Name the study's own figures, if the cube has the variables and the axes that they need."""
    if study is None:
        return []
    has_variables = {variable.name for variable in study.variables} <= {*cube, *_ADDED_LATER}
    if has_variables and any(plain_cubes(study, cube)):
        return [figure.name for figure in study.plots]
    return []


def draw(
    cubes: list[tuple[Study | None, xr.Dataset]], name: str | None, options: FigureOptions
) -> Drawing:
    """Draw the studies' figure of this name, or else the default one. Call it in `paper_style`."""
    if name is None:
        ((study, cube),) = cubes
        return _default_figure(study, cube, options)
    parts = []
    errors = []
    for study, cube in cubes:
        assert study is not None
        try:
            parts.append((study, _chosen_part(study, cube, options)))
        except InputError as error:  # A shared figure needs the slice in only one of its cubes.
            errors.append(error)
    if not parts:
        raise errors[0]
    return _study_figure(parts, name, options)


def _default_figure(study: Study | None, cube: xr.Dataset, options: FigureOptions) -> Drawing:
    part = _chosen_part(study, cube, options)
    options = _renderable(options)
    panels = options.panels or [[main] for main in headline(part, study)[: default.MAX_PANELS]]
    # Estimates are found in the whole cube, since an error can be 0 throughout a slice.
    drawing = default.draw(part, panels, estimates(cube, study), options)
    return restyled(_with_flags_explained(drawing, study, part, options), options)


def _study_figure(
    parts: list[tuple[Study, xr.Dataset]], name: str, options: FigureOptions
) -> Drawing:
    """Draw a figure that one or more studies declare, at each cube's last choice of settings."""
    cubes = {}
    settings: dict[str, Any] = {}
    for study, cube in parts:
        last_settings, cubes[study.name] = list(plain_cubes(study, cube))[-1]
        settings |= last_settings
        declared = next(figure for figure in study.plots if figure.name == name)
    drawing = as_drawing(declared.function(cubes), declared.caption, name)
    for study, _ in parts:
        drawing = _with_flags_explained(drawing, study, cubes[study.name], options)
    drawing = restyled(drawing, _renderable(options))
    if settings:
        return Drawing(drawing.figure, f"{drawing.caption} At {as_written(cell_label(settings))}.")
    return drawing


def _chosen_part(study: Study | None, cube: xr.Dataset, options: FigureOptions) -> xr.Dataset:
    part = sliced(cube, _read_slice(cube, options.slice))
    if study and not possible_cells(study, part).any():
        raise InputError("slice: no cell of it is possible; choose other values")
    return part


def _read_slice(cube: xr.Dataset, written: dict[str, Any]) -> dict[str, Any]:
    """Expand a config's ranges along returned dimensions, which were unknown before the run."""
    chosen = dict(written)
    for key in written.keys() & result_dims(cube):
        items = written[key] if isinstance(written[key], list) else [written[key]]
        if any(isinstance(item, dict) for item in items):
            try:
                chosen[key] = read_values(cube[key], items)
            except ValueError as error:
                raise InputError(f"slice.{key}: {error}") from None
    return chosen


def _with_flags_explained(
    drawing: Drawing, study: Study | None, cube: xr.Dataset, options: FigureOptions
) -> Drawing:
    """Explain the legend's flags in the caption, and the rings in the figure as well."""
    figure = drawing.figure
    caption = drawing.caption
    legends = {text.get_text(): legend for legend in figure.legends for text in legend.get_texts()}
    counts = {meaning: text for meaning, text in flag_counts(cube).items() if meaning in legends}
    if NOT_CONVERGED in counts:
        caption += f" Crosses: {counts[NOT_CONVERGED]}."
    if FAR_FROM_LIMIT in counts:
        reasons = []
        with suppress(InputError):  # A part of a cube may lack what a check reads.
            failed = failed_checks(study, cube) if study else {}
            reasons = [as_written(c.reason) for c in failed if c.label == FAR_FROM_LIMIT]
        cause = f", as {' or '.join(reasons)}" if reasons else ""
        caption += f" Rings: {counts[FAR_FROM_LIMIT]}{cause}."
        # A figure is often shown without its caption.
        width, _height = options.size or figure.get_size_inches()
        legends[FAR_FROM_LIMIT].set_title(_note_on_rings(cause, width), FontProperties(size=8))
    return Drawing(figure, caption)


def _note_on_rings(cause: str, inches: float) -> str:
    """The legend's title, in lines that fit a figure of this width."""
    if inches < _LEAST_INCHES_FOR_CAUSE:
        note = "Ringed values need not be near their limit"
    else:
        note = f"Ringed values are measured, but need not be near their limit{cause}"
    return textwrap.fill(note, int(_TITLE_CHARACTERS_AN_INCH * inches))


def restyled(drawing: Drawing, options: FigureOptions) -> Drawing:
    """Apply the user's size and texts to a finished figure."""
    figure = drawing.figure
    options = _renderable(options)
    if options.size:
        width, height = options.size
        figure.set_size_inches(width, height)
    for text in figure.findobj(Text):
        text.set_text(_relabelled(text.get_text(), options.labels))
    for axes in figure.axes:
        if options.xlabel is not None and axes.get_xlabel():
            axes.set_xlabel(options.xlabel)
        if options.ylabel is not None and axes.get_ylabel():
            axes.set_ylabel(options.ylabel)
    if options.title is not None:
        figure.suptitle(options.title, wrap=True)
    _fit_legends(figure)
    return drawing


def _relabelled(text: str, labels: dict[str, str]) -> str:
    """Replace the whole text if it has a label, and otherwise each axis's value in it."""
    if text in labels:
        return labels[text]
    return _AXIS_VALUE.sub(lambda value: labels.get(value.group(), value.group()), text)


def _fit_legends(figure: Figure) -> None:
    """Give a legend fewer columns until it is no wider than the figure."""
    for legend in list(figure.legends):
        labels = [text.get_text() for text in legend.get_texts()]
        columns = len(labels)
        while columns > 1 and legend.get_window_extent().width > figure.bbox.width:
            legend.remove()
            columns = min(columns - 1, int(figure.get_figwidth()))
            place: dict[str, Any] = {"loc": "outside lower center", "ncols": columns}
            place |= {"title": legend.get_title().get_text(), "title_fontsize": 8}
            legend = figure.legend(legend.legend_handles, labels, **place)  # type: ignore[arg-type]


def _renderable(options: FigureOptions) -> FigureOptions:
    """Labels may hold `$mathematics$`. One that does not parse as such is shown as it is."""

    def safe(text: str) -> str:
        try:
            if "$" in text.replace(r"\$", ""):
                MathTextParser("path").parse(text)
        except ValueError:
            return literal(text)
        return text

    changes: dict[str, Any] = {"labels": {old: safe(new) for old, new in options.labels.items()}}
    for key in ("title", "xlabel", "ylabel"):
        if text := getattr(options, key):
            changes[key] = safe(text)
    return options.model_copy(update=changes)


def _with_dimensions(cube: xr.Dataset) -> xr.Dataset:
    """Undo `sel` and `squeeze`, which turn a dimension into a lone coordinate."""
    return cube.expand_dims([name for name, values in cube.coords.items() if not values.dims])


def _study_of(cube: xr.Dataset) -> Study | None:
    """Find the cube's study among the code that this process was given. Never load the file's."""
    name = str(cube.attrs.get("study"))
    if name in STUDY_NAMES:
        return load_study(name)
    if name in RUN_ORIGINS:
        load_plugin(RUN_ORIGINS.pop(name))
    return DEFINED.get(name)
