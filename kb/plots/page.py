"""A report as one HTML file that needs no script, font or network."""

import base64
import io
import math
from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from kb.files import PathLike, write_texts

Table = tuple[str, Sequence[str], Sequence[Sequence[Any]]]
"""A title, a header and rows."""

_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2128 }
body { max-width: 64rem; margin: 2rem auto; padding: 0 1rem }
h1 { font-size: 1.5rem; overflow-wrap: anywhere }
h2, summary { font-size: 1.1rem; font-weight: 600; margin: 1.6rem 0 .5rem }
summary { cursor: pointer; margin-top: .8rem }
p { color: #57606a; margin: .2rem 0; overflow-wrap: anywhere }
div { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .15rem .7rem; border-bottom: 1px solid #e1e4e8; text-align: left }
th { border-bottom-color: #8c959f }
.n { text-align: right }
img { max-width: 100% }
"""


def write_page(
    path: PathLike,
    title: str,
    notes: Sequence[str],
    tables: Sequence[Table],
    figures: Mapping[str, Figure],
    folded: Sequence[Table],
) -> None:
    """Notes, tables and figures in this order, and then the `folded` tables, which open on a click."""
    parts = [
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{escape(title)}</title>\n<style>{_STYLE}</style>\n<h1>{escape(title)}</h1>",
        *(f"<p>{escape(note)}</p>" for note in notes),
        *(f"<h2>{escape(name)}</h2>\n{_table(header, rows)}" for name, header, rows in tables),
        *(f"<h2>{escape(name)}</h2>\n{_image(figure, name)}" for name, figure in figures.items()),
        *(
            f"<details><summary>{escape(name)}: {len(rows):,}</summary>\n{_table(header, rows)}</details>"
            for name, header, rows in folded
        ),
        "</html>\n",
    ]
    write_texts({Path(path): "\n".join(parts).encode(errors="replace").decode()})


def _image(figure: Figure, description: str) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png")
    data = base64.b64encode(buffer.getvalue()).decode()
    return f'<img alt="{escape(description)}" src="data:image/png;base64,{data}">'


def _table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    styles = [
        "" if any(isinstance(row[n], str) for row in rows) else ' class="n"' for n in range(len(header))
    ]

    def line(tag: str, values: Sequence[Any]) -> str:
        cells = (f"<{tag}{style}>{_cell(value)}</{tag}>" for style, value in zip(styles, values, strict=True))
        return f"<tr>{''.join(cells)}</tr>"

    return "\n".join(
        ["<div><table>", line("th", header), *(line("td", row) for row in rows), "</table></div>"]
    )


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.2f}" if math.isfinite(value) else "-"
    return "-" if value is None else escape(str(value))
