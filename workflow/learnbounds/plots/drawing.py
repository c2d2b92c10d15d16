"""Draws a study's figure or the default one, on a slice and with a user's choices."""

import functools
import io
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
from learnbounds.plots.style import Drawing, as_drawing, literal, paper_style
from learnbounds.support.errors import InputError

# Older files lack these, and the studies' figures draw without them.
_ADDED_LATER = ("near_limit", "rhat_rank")


def plot(cube: xr.Dataset, name: str | None = None, **slice: Any) -> Figure:
    """A figure of any cube, or of a slice of it.

    Parameters
    ----------
    cube
        What `run` or a study's function returns, or a file of `cubes/` opened with xarray.
    name
        One of the study's figures, such as "error_curves", or a variable to draw against the
        axes. By default, the study's first figure, or else its main variables.
    **slice
        A value, a list or a `slice` for any coordinate. The options of the config's `plots:`
        section, such as `x`, `y`, `hue`, `size` and `labels`, go here too. With
        `y=[["a", "b"], "c"]`, the first two variables share a panel.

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
    cube, study = _with_dimensions(cube), _study_of(cube)
    cube = with_flags(study, cube) if study else cube
    keys = [key for key in slice if key in FigureOptions.model_fields and key not in cube.coords]
    chosen = {key: slice.pop(key) for key in keys}
    options = FigureOptions.parse(chosen | {"slice": slice})
    whole = study and {variable.name for variable in study.variables} <= {*cube, *_ADDED_LATER}
    figures = (
        [p.name for p in study.plots] if study and whole and any(plain_cubes(study, cube)) else []
    )
    if name is None and figures and not (options.x or options.y or options.hue):
        name = figures[0]
    if name is not None and name not in figures:
        if name not in cube.data_vars:
            raise InputError(f"name: {unknown_key(name, [*figures, *map(str, cube.data_vars)])}")
        name, options = None, options.model_copy(update={"y": [name]})
    with paper_style():
        figure = draw([(study, cube)], name, options).figure
        figure.draw_without_rendering()  # Ticks take their style when they are first drawn.
    figure._repr_png_ = functools.partial(_png, figure)  # type: ignore[attr-defined]
    return figure


def draw(
    cubes: list[tuple[Study | None, xr.Dataset]], name: str | None, options: FigureOptions
) -> Drawing:
    """The studies' figure of this name, or else the default figure. Call it in `paper_style`."""
    parts, faults = [], []
    for study, cube in cubes:
        try:
            parts.append(
                (study, _with_cells(study, sliced(cube, _read_slice(cube, options.slice))))
            )
        except InputError as error:  # A shared figure needs the slice in only one of its cubes.
            faults.append(error)
    if not parts:
        raise faults[0]
    options = _renderable(options)
    if name is None:
        study, cube = parts[0]
        panels = options.panels or [[main] for main in headline(cube, study)[: default.MAX_PANELS]]
        # Of the whole cube, since an estimate's error can be 0 throughout a slice.
        measured = estimates(cubes[0][1], study)
        drawing = default.draw(cube, panels, measured, options)
        return restyled(_explained(drawing, study, cube), options)
    plain, settings = {}, dict[str, Any]()
    for study, cube in parts:
        assert study is not None
        held, plain[study.name] = list(plain_cubes(study, cube))[-1]
        chosen = next(plot for plot in study.plots if plot.name == name)
        settings |= held
    drawing = as_drawing(chosen.function(plain), chosen.caption, name)
    for study, _ in parts:
        assert study is not None
        drawing = _explained(drawing, study, plain[study.name])
    drawing = restyled(drawing, options)
    return Drawing(
        drawing.figure,
        drawing.caption + f" At {as_written(cell_label(settings))}." * bool(settings),
    )


def _read_slice(cube: xr.Dataset, written: dict[str, Any]) -> dict[str, Any]:
    """A config's ranges along a returned dimension, which nobody could read before the run."""
    chosen = dict(written)
    for key in written.keys() & result_dims(cube):
        items = written[key] if isinstance(written[key], list) else [written[key]]
        if any(isinstance(item, dict) for item in items):
            try:
                chosen[key] = read_values(cube[key], items)
            except ValueError as error:
                raise InputError(f"slice.{key}: {error}") from None
    return chosen


def _explained(drawing: Drawing, study: Study | None, cube: xr.Dataset) -> Drawing:
    """Explains the flags of the legend. A figure can travel without its caption."""
    figure, caption = drawing.figure, drawing.caption
    legends = {text.get_text(): legend for legend in figure.legends for text in legend.get_texts()}
    counts = {meaning: text for meaning, text in flag_counts(cube).items() if meaning in legends}
    if NOT_CONVERGED in counts:
        caption += f" Crosses: {counts[NOT_CONVERGED]}."
    if FAR_FROM_LIMIT in counts:
        reasons = []
        with suppress(InputError):  # A part of a cube may lack what a check reads.
            failed = failed_checks(study, cube) if study else {}
            reasons = [as_written(c.reason) for c in failed if c.label == FAR_FROM_LIMIT]
        cause = f", as {' or '.join(reasons)}" * bool(reasons)
        caption += f" Rings: {counts[FAR_FROM_LIMIT]}{cause}."
        title = f"Ringed values are measured, but need not be near their limit{cause}"
        lines = textwrap.fill(title, int(15 * figure.get_figwidth()))
        legends[FAR_FROM_LIMIT].set_title(lines, FontProperties(size=8))
    return Drawing(figure, caption)


def restyled(drawing: Drawing, options: FigureOptions) -> Drawing:
    figure, options = drawing.figure, _renderable(options)
    if options.size:
        figure.set_size_inches(options.size[0], options.size[1])
    for text in figure.findobj(Text):
        text.set_text(options.labels.get(text.get_text(), text.get_text()))
    for axes in figure.axes:
        if options.xlabel is not None and axes.get_xlabel():
            axes.set_xlabel(options.xlabel)
        if options.ylabel is not None and axes.get_ylabel():
            axes.set_ylabel(options.ylabel)
    if options.title is not None:
        figure.suptitle(options.title, wrap=True)
    _fit_legends(figure)
    return drawing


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

    texts = {k: getattr(options, k) for k in ("title", "xlabel", "ylabel") if getattr(options, k)}
    labels = {old: safe(new) for old, new in options.labels.items()}
    return options.model_copy(update={k: safe(t) for k, t in texts.items()} | {"labels": labels})


def _with_cells(study: Study | None, cube: xr.Dataset) -> xr.Dataset:
    if study and not possible_cells(study, cube).any():
        raise InputError("slice: no cell of it is possible; choose other values")
    return cube


def _with_dimensions(cube: xr.Dataset) -> xr.Dataset:
    """Undo `sel` and `squeeze`, which turn a dimension into a lone coordinate."""
    return cube.expand_dims([name for name, values in cube.coords.items() if not values.dims])


def _study_of(cube: xr.Dataset) -> Study | None:
    """Only code that this process was already given is used, never a path from the file."""
    name = str(cube.attrs.get("study"))
    if name in STUDY_NAMES:
        return load_study(name)
    if name in RUN_ORIGINS:
        load_plugin(RUN_ORIGINS.pop(name))
    return DEFINED.get(name)


def _png(figure: Figure) -> bytes:
    with io.BytesIO() as file:
        figure.savefig(file, format="png", dpi=110)
        return file.getvalue()
