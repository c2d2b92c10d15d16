"""The look that all figures share, and how they are saved."""

import functools
import io
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

from learnbounds.support.errors import InputError

# Okabe and Ito's palette, which colour-blind readers can tell apart. Each has one meaning.
EXACT = "#0072B2"
PAPER = "#D55E00"
TIGHT = "#009E73"
BASELINE = "#CC79A7"
SIMULATED = "#000000"
FLAGGED = "#E69F00"
MUTED = "#777777"
SKY_BLUE = "#56B4E9"
# For lines whose colours have no meaning of their own: four of Tol's muted colours are added.
PALETTE = (
    EXACT,
    PAPER,
    TIGHT,
    BASELINE,
    SKY_BLUE,
    SIMULATED,
    "#999933",
    "#882255",
    "#332288",
    "#44AA99",
)

# These sizes are in inches. A figure of one panel is still wide enough for a legend.
_PANEL_WIDTH = 3.3
_PANEL_HEIGHT = 2.6
_LEAST_FIGURE_WIDTH = 5.2
_LEGEND_HEIGHT = 0.7
_LEGEND_HANDLE_WIDTH = 0.6
_LEGEND_CHARACTER_WIDTH = 0.06
_RC: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 9,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "#e6e6e6",
    "axes.axisbelow": True,
    "lines.linewidth": 1.4,
    "lines.markersize": 4,
    "pdf.fonttype": 42,  # Journals refuse Type 3 fonts.
    "ps.fonttype": 42,
    "svg.hashsalt": "learnbounds",
    "savefig.dpi": 200,
}


@dataclass(frozen=True)
class Drawing:
    """A figure and a caption that says which slice of the cube it shows. `$…$` is mathematics."""

    figure: Figure
    caption: str


def as_drawing(returned: Any, caption: str, name: str) -> Drawing:
    """Convert what a plot's function returned: a drawing, a Figure, or anything that has one."""
    if isinstance(returned, Drawing):
        return returned
    figure = getattr(returned, "figure", None) or getattr(returned, "fig", None)
    if not isinstance(figure, Figure):
        raise InputError(f"the plot {name} returned {type(returned).__name__}; return a Figure")
    return Drawing(figure, caption)


@contextmanager
def paper_style() -> Iterator[None]:
    """Draw and save inside this, whatever the user's matplotlibrc says."""
    with mpl.rc_context():
        mpl.rcdefaults()
        mpl.rcParams.update(_RC)
        yield


def panels(count: int, columns: int = 3) -> tuple[Figure, list[Axes]]:
    """A figure with `count` panels, at most `columns` to a row."""
    columns = 2 if count == 4 else min(count, columns)  # Four panels make a square.
    rows = math.ceil(count / columns)
    width = max(columns * _PANEL_WIDTH, _LEAST_FIGURE_WIDTH)
    figure = Figure((width, rows * _PANEL_HEIGHT + _LEGEND_HEIGHT), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def literal(text: str) -> str:
    """Text that Matplotlib will not read as mathematics."""
    return text.replace("$", r"\$")


def labelled_handles(figure: Figure) -> dict[str, Any]:
    """What a legend for all the panels shows, with each label once."""
    return {
        label: handle
        for axes in figure.axes
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }


def shared_legend(figure: Figure, handles: dict[str, Any] | None = None) -> None:
    """One legend below the panels, by default of all their labels."""
    handles = handles or labelled_handles(figure)
    if handles:
        inches = _LEGEND_HANDLE_WIDTH + _LEGEND_CHARACTER_WIDTH * max(map(len, handles))
        columns = max(1, int(figure.get_figwidth() / inches))
        figure.legend(handles.values(), handles.keys(), loc="outside lower center", ncols=columns)


def widest_inches(texts: Iterable[Text]) -> float:
    """The width of the widest of these texts, which must already be in a figure."""
    return max(text.get_window_extent().width / text.figure.dpi for text in texts)


def ready_to_show(figure: Figure) -> Figure:
    """Fix a figure's look, and let a notebook show it. Call this inside `paper_style`."""
    figure.draw_without_rendering()  # Ticks take their style when they are first drawn.
    figure._repr_png_ = functools.partial(_png, figure)  # type: ignore[attr-defined]
    return figure


def _png(figure: Figure) -> bytes:
    with io.BytesIO() as file:
        figure.savefig(file, format="png", dpi=110)
        return file.getvalue()


def save(figure: Figure, path: Path, dpi: int = 200) -> None:
    """Write a file without a date, so that equal figures are equal files."""
    if engine := figure.get_layout_engine():
        # Lay out once. Left on, the engine would draw the whole figure again for every file.
        engine.execute(figure)
        figure.set_layout_engine(None)
    undated = {".pdf": {"CreationDate": None}, ".svg": {"Date": None}}
    figure.savefig(path, dpi=dpi, metadata=undated.get(path.suffix))
