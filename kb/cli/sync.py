from pathlib import Path
from typing import Any

import click

from kb.cli._loading import loading_options, print_skipped
from kb.cli._options import PATH, Target
from kb.cli._output import print_json, progress_bar, warn


@click.command()
@click.argument("mirror", type=PATH)
@click.option("--dry-run", is_flag=True, help="Print the difference, and change nothing.")
@click.option("--force", is_flag=True, help="Retract vanished entries, however many they are.")
@loading_options
@click.pass_obj
def command(target: Target, mirror: Path, as_json: bool, **options: Any) -> None:
    """Add, revise and retract entries to follow a PDB mirror."""
    from loaders.sync import sync

    with progress_bar("Reading") as progress:
        report = sync(mirror, db=target.db, set_name=target.set_name, progress=progress, **options)
    for failure in report.failed:
        warn(f"{failure.file}: {failure.reason}")
    if report.missing:
        warn(f"kept {len(report.missing):,} current entries that have no file, such as {report.missing[0]}")
    if as_json:
        print_json(report)
        return
    lines = [*(f"+ {pdb_id}" for pdb_id in report.added), *(f"~ {pdb_id}" for pdb_id in report.revised)]
    for gone in report.retracted:
        successors = f", replaced by {', '.join(gone.successors)}" if gone.successors else ""
        lines.append(f"- {gone.id}: {gone.reason}{successors}")
    lines.append(
        f"{'Dry run' if report.dry_run else 'Entries'}: {len(report.added):,} added, "
        f"{len(report.revised):,} revised, {len(report.retracted):,} retracted. "
        f"Files: {report.files_read:,} read, {len(report.skipped):,} skipped, {len(report.failed):,} failed."
    )
    click.echo("\n".join(lines))
    print_skipped(report.skipped)
    if report.status:
        click.echo(report.status)
