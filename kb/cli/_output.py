"""How commands speak: results on standard output, progress and warnings on standard error."""

import dataclasses
import json
import math
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from kb.parallel import Progress


def plain(value: Any) -> Any:
    """Dataclasses, arrays and paths as JSON types; a number that is not finite becomes None."""
    if dataclasses.is_dataclass(value):
        return {field.name: plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return str(value) if isinstance(value, Path) else value


def print_json(value: Any) -> None:
    click.echo(json.dumps(plain(value)))


def print_result(value: Any, as_json: bool, prefix: str = "") -> None:
    """A result that describes itself in one line."""
    if as_json:
        print_json(value)
    else:
        click.echo(f"{prefix} {value}".lstrip())


def _cell(value: Any) -> str:
    if value is None:
        return "-"
    return f"{value:.3f}" if isinstance(value, float) else str(value)


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Aligned columns, never wrapped or cut, so that they can be piped. Floats get three decimals."""
    values = [plain(row) for row in rows]
    lines = [list(header), *([_cell(value) for value in row] for row in values)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    sides = ["<" if any(isinstance(row[n], str) for row in values) else ">" for n in range(len(header))]
    for line in lines:
        cells = (f"{text:{side}{width}}" for text, side, width in zip(line, sides, widths, strict=True))
        click.echo("  ".join(cells).rstrip())


def print_fields(fields: Mapping[str, Any]) -> None:
    """One `name  value` line for each field."""
    width = max(map(len, fields))
    for name, value in fields.items():
        click.echo(f"{name:<{width}}  {_cell(plain(value))}")


def warn(message: str) -> None:
    click.echo(f"Warning: {message}", err=True)


@contextmanager
def progress_bar(label: str) -> Iterator["Progress"]:
    """Yield a callback that draws a bar on a terminal, or logs each tenth of a long job."""
    if not sys.stderr.isatty():
        yield _log_progress(label)
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn
    from rich.progress import Progress as Bar

    columns = (*Bar.get_default_columns(), MofNCompleteColumn())
    # No refresh thread: workers are forked while the bar is shown.
    with Bar(*columns, console=Console(stderr=True), transient=True, auto_refresh=False) as bar:
        task = bar.add_task(label, total=None)

        def draw(done: int, total: int) -> None:
            bar.update(task, completed=done, total=total, refresh=done % (total // 200 + 1) == 0)

        yield draw


def _log_progress(label: str) -> "Progress":
    from time import monotonic

    start, tenths = monotonic(), 0

    def log(done: int, total: int) -> None:
        nonlocal tenths
        if monotonic() - start > 5 and 10 * done // max(total, 1) > tenths:
            tenths = 10 * done // total
            click.echo(f"{label}: {done} of {total}", err=True)

    return log
