"""Tables and paragraphs for a terminal."""

import textwrap
from collections.abc import Iterable, Sequence

import click

_PARAGRAPH_WIDTH = 88


def echo_table(header: Sequence[str], rows: Iterable[Sequence[object]], labels: int = 0) -> None:
    """Print a table whose first `labels` columns are aligned left, and the others right."""
    lines = [[str(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = [
            cell.ljust(width) if column < labels else cell.rjust(width)
            for column, (cell, width) in enumerate(zip(line, widths, strict=True))
        ]
        click.echo("  ".join(cells).rstrip())


def echo_paragraph(text: str, bullet: str = "") -> None:
    wrapped = textwrap.fill(
        text,
        _PARAGRAPH_WIDTH,
        initial_indent=bullet,
        subsequent_indent=" " * len(bullet),
        break_on_hyphens=False,
    )
    click.echo(wrapped)


def echo_warnings(warnings: Iterable[str]) -> None:
    for warning in warnings:
        click.echo(f"Warning: {warning}", err=True)
