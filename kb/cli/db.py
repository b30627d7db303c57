from pathlib import Path

import click

from kb.cli._options import PATH, Target, jobs_option, json_option
from kb.cli._output import print_result


@click.group()
def command() -> None:
    """Upgrade, check, dump and restore databases."""


@command.command()
@jobs_option
@click.pass_obj
def upgrade(target: Target, jobs: int | None) -> None:
    """Create the schema, or migrate it from an older release."""
    from loaders.maintenance import upgrade

    click.echo(f"The schema is at version {upgrade(target.db, jobs=jobs)}.")


@command.command()
@jobs_option
@json_option
@click.pass_obj
def verify(target: Target, jobs: int | None, as_json: bool) -> None:
    """Count the stored chains again and compare with the stored counts."""
    from loaders.maintenance import verify

    print_result(verify(db=target.db, set_name=target.set_name, jobs=jobs), as_json, "Consistent:")


@command.command()
@click.argument("file", type=PATH)
@json_option
@click.pass_obj
def dump(target: Target, file: Path, as_json: bool) -> None:
    """Write the set, with its chains, to FILE."""
    from loaders.transfer import dump

    print_result(dump(file, db=target.db, set_name=target.set_name), as_json, "Dumped")


@command.command()
@click.argument("file", type=PATH)
@click.option("--replace", is_flag=True, help="Discard what the set holds now.")
@json_option
@click.pass_obj
def restore(target: Target, file: Path, replace: bool, as_json: bool) -> None:
    """Load a dump into the set, on either kind of database."""
    from loaders.transfer import restore

    print_result(restore(file, db=target.db, set_name=target.set_name, replace=replace), as_json, "Restored")


@command.command()
@click.argument("file", type=PATH)
@json_option
@click.pass_obj
def snapshot(target: Target, file: Path, as_json: bool) -> None:
    """Write the set's statistics in the form that the package bundles."""
    from loaders.transfer import snapshot

    print_result(snapshot(file, db=target.db, set_name=target.set_name), as_json, "Saved")
