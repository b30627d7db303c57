"""The options and the report that the loading commands share."""

import re
from collections import Counter
from typing import TYPE_CHECKING, Any

import click

from kb.cli._options import POSITIVE, jobs_option, json_option, scheduler_option
from kb.cli._output import warn

if TYPE_CHECKING:
    from loaders.discovery import LeftOut
    from loaders.ingest import IngestReport

_SKIPS_LISTED = 20


def loading_options(function: Any) -> Any:
    options = [
        click.option("--max-resolution", type=POSITIVE, help="In angstrom. Default: the set's, or 2.0."),
        click.option("--max-r-free", type=POSITIVE, help="Default: the set's, or no limit."),
        click.option("--max-identity", type=POSITIVE, help="Of counted chains. Default: the set's, or 0.9."),
        jobs_option,
        scheduler_option,
        json_option,
    ]
    for option in reversed(options):
        function = option(function)
    return function


def print_skipped(skipped: list["LeftOut"]) -> None:
    """Each file if they are few, and otherwise a count for each kind of reason."""
    lines = [f"{left.file}: {left.reason}" for left in skipped]
    if len(skipped) > _SKIPS_LISTED:
        general = (re.sub(r"^\S+ is (.*?) from .*", r"\1 from another file", left.reason) for left in skipped)
        kinds = Counter(re.sub(r" [\d.]+( A)? is ", " ", reason) for reason in general)
        lines = [*(f"{count:,} {kind}" for kind, count in kinds.most_common()), "(--json names each file)"]
    for line in lines:
        click.echo(f"  {line}")


def print_ingest(report: "IngestReport") -> None:
    click.echo(
        f"Files: {report.loaded:,} loaded, {len(report.skipped):,} skipped, {len(report.failed):,} failed."
    )
    print_skipped(report.skipped)
    if report.culled:
        click.echo(
            f"{len(report.culled):,} of those loaded are not counted, as better chains resemble theirs."
        )
    if report.status:
        from kb.store.knowledge_base import MIN_RESIDUES

        click.echo(report.status)
        if report.status.residues < MIN_RESIDUES:
            warn(
                f"a set of under {MIN_RESIDUES:,} residues is too small to apply to proteins; "
                "load more, or use `kb --db bundled COMMAND`"
            )
