from pathlib import Path
from typing import Any

import click

from kb.cli._loading import loading_options, print_ingest
from kb.cli._options import PATH, Target
from kb.cli._output import plain, print_json, progress_bar, warn


@click.command()
@click.argument("ids", nargs=-1, metavar="[ID]...")
@click.option("--index", type=PATH, help="A PISCES list or table: fetch its entries and load its chains.")
@click.option(
    "--site", metavar="URL", help="A wwPDB site, up to /data. Default: $KB_PDB_SITE or files.wwpdb.org."
)
@click.option("--cache", type=PATH, help="Where the files are kept. Default: ~/.cache/protein-kb/pdb.")
@click.option("--refresh", is_flag=True, help="Download files again that the cache has.")
@click.option("--no-load", is_flag=True, help="Only download, and print the files' names.")
@loading_options
@click.pass_obj
def command(
    target: Target,
    ids: tuple[str, ...],
    index: Path | None,
    site: str | None,
    cache: Path | None,
    refresh: bool,
    no_load: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Download entries from a wwPDB site and load them."""
    from loaders.download import download
    from loaders.index import read_index
    from loaders.ingest import ingest

    if not ids and not index:
        raise click.UsageError("Give PDB ids, or a list with --index.")
    wanted = [*" ".join(ids).replace(",", " ").split(), *(read_index(index).ids if index else ())]
    with progress_bar("Downloading") as progress:
        got = download(wanted, site=site, cache=cache, refresh=refresh, progress=progress)
    report = None
    if got.files and not no_load:
        with progress_bar("Loading") as progress:
            report = ingest(
                got.files, db=target.db, set_name=target.set_name, index=index, progress=progress, **options
            )
    failed = [*got.failed, *(report.failed if report else ())]
    for failure in failed:
        warn(f"{failure.file}: {failure.reason}")
    if as_json:
        print_json(plain(report or {}) | plain(got) | {"failed": failed})
    elif report:
        click.echo(f"Downloaded {len(got.files) - got.cached:,} entries; {got.cached:,} were in the cache.")
        print_ingest(report)
    else:
        for file in got.files:
            click.echo(file)
    if failed:
        raise click.ClickException(
            f"{len(failed):,} of the entries could not be fetched; a rerun tries only those"
        )
