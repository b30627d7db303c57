from collections import Counter
from pathlib import Path
from typing import Any

import click

from kb.cli._options import PATH, POSITIVE, Target, jobs_option, json_option
from kb.cli._output import print_json, progress_bar, warn

_SKIPS_LISTED = 20


@click.command()
@click.argument("paths", nargs=-1, required=True, type=PATH, metavar="PATH...")
@click.option("--index", type=PATH, help="A PISCES list or table: names chains, supplies what headers lack.")
@click.option("--only-listed", is_flag=True, help="Leave out the files that the index does not list.")
@click.option("--max-resolution", type=POSITIVE, help="In angstrom. Default: the set's, or 2.0.")
@click.option("--max-r-free", type=POSITIVE, help="Default: the set's, or no limit.")
@click.option("--max-identity", type=POSITIVE, help="Between counted chains. Default: the set's, or 0.9.")
@jobs_option
@json_option
@click.pass_obj
def command(target: Target, paths: tuple[Path, ...], as_json: bool, **options: Any) -> None:
    """Load X-ray structures from files, folders or a PDB mirror."""
    from loaders.ingest import ingest, reason_kind

    if options["only_listed"] and not options["index"]:
        raise click.UsageError("--only-listed needs --index.")
    with progress_bar("Loading") as progress:
        report = ingest(paths, db=target.db, set_name=target.set_name, progress=progress, **options)
    for failure in report.failed:
        warn(f"{failure.file}: {failure.reason}")
    if as_json:
        print_json(report)
    else:
        click.echo(
            f"Loaded {report.loaded:,} files, skipped {len(report.skipped):,}, failed {len(report.failed):,}."
        )
        if len(report.skipped) <= _SKIPS_LISTED:
            lines = [f"{left.file}: {left.reason}" for left in report.skipped]
        else:
            kinds = Counter(reason_kind(left.reason) for left in report.skipped)
            lines = [
                *(f"{count:,} {kind}" for kind, count in kinds.most_common()),
                "(--json names each file)",
            ]
        for line in lines:
            click.echo(f"  {line}")
        if report.culled:
            click.echo(
                f"{len(report.culled):,} loaded files are not counted, as better chains resemble theirs."
            )
        if report.status:
            click.echo(report.status)
    if not report.loaded and not report.unchanged and (report.failed or not report.skipped):
        raise click.ClickException(
            "no file could be loaded" if report.failed else "no PDB or mmCIF file was found"
        )
