"""Keeps the user's home folder out of saved figures, whose pixels no archive can rewrite."""

from matplotlib.figure import Figure
from matplotlib.text import Text

from learnbounds.support.home import with_tilde


def shorten_home(figure: Figure) -> None:
    """Write `~` for the home folder in each of the figure's texts."""
    for axes in figure.axes:
        for axis in (axes.xaxis, axes.yaxis):
            # Ticks get their texts anew at each drawing, unless they are fixed.
            labels = [label.get_text() for label in axis.get_ticklabels()]
            shortened = [with_tilde(label) for label in labels]
            if shortened != labels:
                axis.set_ticks(axis.get_ticklocs(), shortened)
    for text in figure.findobj(Text):
        if "/" in text.get_text():
            text.set_text(with_tilde(text.get_text()))
