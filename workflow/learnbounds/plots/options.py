"""What a user may choose about a figure. Imports no plotting code."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from learnbounds.engine.axes.kinds import Number, Text
from learnbounds.engine.section import StrictModel

_Inches = Annotated[float, Number(1, 40)]
_Format = Annotated[str, Text(("png", "pdf", "svg", "eps"))]
_Scale = Literal["linear", "log"]
_listed = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)


def _panels(value: Any) -> list[str | list[str]]:
    def is_list(item: Any) -> bool:
        return isinstance(item, list | tuple)

    def is_panel(item: Any) -> bool:
        names = item if is_list(item) else [item]
        return bool(names) and all(isinstance(name, str) for name in names)

    panels = value if is_list(value) else [value]
    if not all(map(is_panel, panels)):
        raise ValueError("give variables' names; those in an inner list share a panel: [[a, b], c]")
    return [list(dict.fromkeys(panel)) if is_list(panel) else panel for panel in panels]


class Look(StrictModel):
    """The options that the top of `plots:` can set for every figure."""

    formats: Annotated[list[_Format], _listed, Field(min_length=1)] = Field(
        default_factory=lambda: ["png", "pdf"]
    )
    size: Annotated[list[_Inches], Field(min_length=2, max_length=2)] | None = None
    dpi: Annotated[int, Number(20, 600, whole=True)] = 200
    labels: dict[str, str] = Field(default_factory=dict)


class FigureOptions(Look):
    """The options of one figure. `help(lb.plot)` describes each."""

    sweep: str | None = None
    figure: str | None = None
    slice: dict[str, Any] = Field(default_factory=dict)
    x: str | None = None
    y: Annotated[list[str | list[str]], BeforeValidator(_panels)] = Field(default_factory=list)
    hue: str | None = None
    title: str | None = None
    xlabel: str | None = None
    ylabel: str | None = None
    xscale: _Scale | None = None
    yscale: _Scale | None = None

    @property
    def panels(self) -> list[list[str]]:
        """The variables of each panel."""
        return [[panel] if isinstance(panel, str) else panel for panel in self.y]
