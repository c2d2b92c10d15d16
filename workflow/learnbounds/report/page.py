"""Fills in the report's template. The page needs no network and no other file."""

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
_LONGEST_AXIS_SHOWN = 200
_MAX_PIXELS, _PIXELS_AN_INCH = 1800, 115


@dataclass(frozen=True)
class Picture:
    """`sources` are the files of the cubes, or of the selection, that it is drawn from."""

    sources: Sequence[str]
    files: Sequence[str]
    title: str
    caption: str
    png: bytes

    @cached_property
    def image(self) -> dict[str, Any]:
        """The attributes of an `img`. With a palette, it takes a quarter of the PNG's bytes."""
        with Image.open(io.BytesIO(self.png)) as image, io.BytesIO() as file:
            scale = _PIXELS_AN_INCH / image.info["dpi"][0]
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
    """`findings` are by the label of their settings, and the first is the one in view."""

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
        return {v["name"]: v["about"] for v in self.cube["variables"]} if self.cube else {}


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
    sections |= {layout.selection(n): _dataset_section(n, s) for n, s in selections.items()}
    # A figure of several sweeps goes to the one that has the fewest of its own.
    for figure in sorted(figures, key=lambda figure: len(figure.sources)):
        min((sections[s].figures for s in figure.sources), key=len).append(figure)
    for section in sections.values():
        section.figures.sort(key=figures.index)
    leading = (section for section in sections.values() if figures[0] in section.figures)
    files = {layout.cube(name): part.cube for name, part in sweeps.items()}
    files |= {layout.selection(name): result for name, result in selections.items()}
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
    return environment.get_template("page.html").render(
        sections=list(sections.values()),
        lead=next(leading) if figures and len(sections) > 1 else None,
        plotly=packed_plotly,
        sweeps=len(sweeps),
        datasets=len(selections),
        claims=claims,
        simulated=sum(row["evidence"] == SIMULATION for row in claims),
        sources=dict.fromkeys(p.study.references for p in sweeps.values() if p.study.references),
        config=to_yaml(_shortened(config)),
        files=files,
        versions=package_versions(),
        system=f"{platform.system()} {platform.machine()}",
        date=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
    )


def _read_claims(path: Path) -> list[dict[Any, Any]]:
    """All as text but the counts and slacks, since a sweep may be named 1 or NA."""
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
        _anchor("sweep", name),
        name,
        study.title,
        sweep_findings(study, cube),
        sweep_trust(study, cube, warnings, own),
        warnings,
        own,
        packed,
        study.references,
    )


def _dataset_section(name: str, result: xr.Dataset) -> Section:
    warnings = json.loads(result.attrs["warnings"])
    trust = Trust("warning", counted(len(warnings), "warning")) if warnings else None
    return Section(
        _anchor("dataset", name),
        name,
        f"A model of the table {as_written(name)}",
        {"": finding(name, result)},
        trust or Trust("good", "no warning"),
        warnings,
    )


def _anchor(kind: str, name: str) -> str:
    return f"{kind}-{name.replace(' ', '+')}"


def _shortened(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _shortened(item) for key, item in value.items()}
    if isinstance(value, list) and len(value) > _LONGEST_AXIS_SHOWN:
        return [*value[:5], f"… {len(value) - 6:,} more …", value[-1]]
    return value
