"""Fills in the report's template, `web/page.html`. The page needs no network and no other file.

Its first screen has a figure, and a line for each sweep and dataset with its answer and a badge.
Each then has a section with its figures, finding, warnings and claims, and a sweep's has an
explorer of its cube. The explorer embeds plotly.js, and needs a browser from mid-2023 or later.
"""

import base64
import io
import json
import platform
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import pandas as pd
import xarray as xr
from markupsafe import Markup
from PIL import Image

from learnbounds.concepts.report.wording import finding
from learnbounds.config.reading import to_yaml
from learnbounds.engine.cubes.metadata import package_versions
from learnbounds.engine.declaration.study import Study
from learnbounds.engine.statements.finding import Finding
from learnbounds.engine.statements.quoting import as_written, quoted
from learnbounds.report.claims import SIMULATION
from learnbounds.report.explorer import Packed, pack_cubes, packed_plotly
from learnbounds.report.findings import Trust, sweep_findings, sweep_trust
from learnbounds.report.typeset import mathematics, typeset, with_variables
from learnbounds.store import layout
from learnbounds.support.wording import counted

_WEB = Path(__file__).parent / "web"
# Of a longer list in the config, the page shows only the first few values and the last.
_LONGEST_AXIS_SHOWN = 200
_FIRST_VALUES_SHOWN = 5
# An embedded figure is scaled down until neither side has more pixels than this.
_MAX_PIXELS = 1800
# An inch of a figure takes this many CSS pixels on the page.
_PIXELS_AN_INCH = 115


@dataclass(frozen=True)
class Picture:
    """A saved figure. `sources` are the files of the cubes or the selection that it shows."""

    sources: Sequence[str]
    files: Sequence[str]
    title: str
    caption: str
    png: bytes

    @cached_property
    def image(self) -> dict[str, Any]:
        """The attributes of an `img`. With a palette, it takes a quarter of the PNG's bytes."""
        with Image.open(io.BytesIO(self.png)) as image, io.BytesIO() as file:
            dpi, _ = image.info["dpi"]
            scale = _PIXELS_AN_INCH / dpi
            width, height = (round(scale * pixels) for pixels in image.size)
            small = image.convert("RGB")
            small.thumbnail((_MAX_PIXELS, _MAX_PIXELS))
            small.quantize(method=Image.Quantize.MAXCOVERAGE).save(file, "png")
            source = f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
        return {"width": width, "height": height, "src": source}


class SweepResult(NamedTuple):
    study: Study
    cube: xr.Dataset
    warnings: Sequence[str]


@dataclass
class Section:
    """The part of the page for one sweep or dataset.

    `findings` are keyed by the label of their settings, and the first is the one in view.
    """

    anchor: str
    name: str
    title: str
    findings: Mapping[str, Finding]
    trust: Trust
    warnings: Sequence[str]
    claims: Sequence[Mapping[Any, Any]] = ()
    cube: Packed | None = None
    references: str = ""
    figures: list[Picture] = field(default_factory=list)

    @property
    def variables(self) -> dict[str, str]:
        """The meaning of each of the cube's variables."""
        if not self.cube:
            return {}
        return {variable["name"]: variable["about"] for variable in self.cube["variables"]}


def render_page(
    config: Mapping[str, Any],
    sweeps: Mapping[str, SweepResult],
    selections: Mapping[str, xr.Dataset],
    claims_file: Path,
    figures: Sequence[Picture],
) -> str:
    claims = _read_claims(claims_file)
    packed = pack_cubes({name: (part.study, part.cube) for name, part in sweeps.items()})
    sections = {
        layout.cube(name): _sweep_section(name, part, claims, packed[name])
        for name, part in sweeps.items()
    }
    files = {layout.cube(name): part.cube for name, part in sweeps.items()}
    for name, result in selections.items():
        sections[layout.selection(name)] = _dataset_section(name, result)
        files[layout.selection(name)] = result
    _place_figures(figures, sections)
    lead = None  # The section whose figure is on the first screen.
    if figures and len(sections) > 1:
        lead = next(section for section in sections.values() if figures[0] in section.figures)
    references = [part.study.references for part in sweeps.values() if part.study.references]
    return _template().render(
        sections=list(sections.values()),
        lead=lead,
        plotly=packed_plotly,
        sweeps=len(sweeps),
        datasets=len(selections),
        claims=claims,
        simulated=sum(row["evidence"] == SIMULATION for row in claims),
        sources=dict.fromkeys(references),
        config=to_yaml(_shortened(config)),
        files=files,
        versions=package_versions(),
        system=f"{platform.system()} {platform.machine()}",
        date=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
    )


def _place_figures(figures: Sequence[Picture], sections: Mapping[str, Section]) -> None:
    """Give each figure to a section. One of several sweeps goes to the one that has the fewest."""
    for figure in sorted(figures, key=lambda figure: len(figure.sources)):
        candidates = [sections[source] for source in figure.sources]
        emptiest = min(candidates, key=lambda section: len(section.figures))
        emptiest.figures.append(figure)
    for section in sections.values():
        section.figures.sort(key=figures.index)


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_WEB),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "typeset": typeset,
        "mathematics": mathematics,
        "with_variables": with_variables,
        "counted": counted,
        "quoted": quoted,
        "embedded": lambda name: Markup((_WEB / name).read_text(encoding="utf-8")),
    }
    return environment.get_template("page.html")


def _read_claims(path: Path) -> list[dict[Any, Any]]:
    """Read all but the counts and slacks as text, since a sweep may be named 1 or NA."""
    claims = pd.read_csv(path, dtype=str, keep_default_na=False)
    numbers = [
        name for name in claims.columns if name.startswith("cells_") or name.endswith("_slack")
    ]
    claims[numbers] = claims[numbers].apply(pd.to_numeric)
    return claims.to_dict("records")


def _sweep_section(name: str, part: SweepResult, claims: Sequence[Any], packed: Packed) -> Section:
    study, cube, warnings = part
    own = [row for row in claims if row["sweep"] == name]
    return Section(
        anchor=_anchor("sweep", name),
        name=name,
        title=study.title,
        findings=sweep_findings(study, cube),
        trust=sweep_trust(study, cube, warnings, own),
        warnings=warnings,
        claims=own,
        cube=packed,
        references=study.references,
    )


def _dataset_section(name: str, result: xr.Dataset) -> Section:
    warnings = json.loads(result.attrs["warnings"])
    trust = Trust("good", "no warning")
    if warnings:
        trust = Trust("warning", counted(len(warnings), "warning"))
    return Section(
        anchor=_anchor("dataset", name),
        name=name,
        title=f"A model of the table {as_written(name)}",
        findings={"": finding(name, result)},
        trust=trust,
        warnings=warnings,
    )


def _anchor(kind: str, name: str) -> str:
    return f"{kind}-{name.replace(' ', '+')}"


def _shortened(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _shortened(item) for key, item in value.items()}
    if isinstance(value, list) and len(value) > _LONGEST_AXIS_SHOWN:
        hidden = len(value) - _FIRST_VALUES_SHOWN - 1
        return [*value[:_FIRST_VALUES_SHOWN], f"… {hidden:,} more …", value[-1]]
    return value
