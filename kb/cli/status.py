from dataclasses import asdict

import click

from kb.cli._options import Target, json_option
from kb.cli._output import print_fields, print_json


@click.command()
@json_option
@click.pass_obj
def command(target: Target, as_json: bool) -> None:
    """Describe the set in use."""
    (print_json if as_json else print_fields)(asdict(target.open().status()))
