import click

from kb.cli._options import Target, json_option
from kb.cli._output import print_json


@click.command()
@click.argument("ids", nargs=-1, required=True, metavar="ID...")
@json_option
@click.pass_obj
def command(target: Target, ids: tuple[str, ...], as_json: bool) -> None:
    """Retract entries, as if they had never been loaded."""
    from loaders.maintenance import remove

    removed = remove(ids, db=target.db, set_name=target.set_name)
    if as_json:
        print_json({"removed": removed})
    else:
        click.echo(f"Removed {', '.join(removed)}.")
