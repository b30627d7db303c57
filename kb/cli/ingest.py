from pathlib import Path
from typing import Any

import click

from kb.cli._loading import loading_options, print_ingest
from kb.cli._options import PATH, Target
from kb.cli._output import print_json, progress_bar, warn


@click.command()
@click.argument("paths", nargs=-1, required=True, type=PATH, metavar="PATH...")
@click.option("--index", type=PATH, help="A PISCES list or table: names chains, supplies what headers lack.")
@click.option("--only-listed", is_flag=True, help="Leave out the files that the index does not list.")
@loading_options
@click.pass_obj
def command(target: Target, paths: tuple[Path, ...], as_json: bool, **options: Any) -> None:
    """Load X-ray structures from files, folders or a PDB mirror."""
    from loaders.ingest import ingest

    if options["only_listed"] and not options["index"]:
        raise click.UsageError("--only-listed needs --index.")
    with progress_bar("Loading") as progress:
        report = ingest(paths, db=target.db, set_name=target.set_name, progress=progress, **options)
    for failure in report.failed:
        warn(f"{failure.file}: {failure.reason}")
    (print_json if as_json else print_ingest)(report)
    if not report.loaded and not report.unchanged and (report.failed or not report.skipped):
        raise click.ClickException(
            "no file could be loaded" if report.failed else "no PDB or mmCIF file was found"
        )
