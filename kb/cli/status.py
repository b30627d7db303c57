from dataclasses import asdict, astuple

import click

from kb.cli._options import Target, json_option
from kb.cli._output import print_fields, print_json, print_table


@click.command()
@click.option("--chains", is_flag=True, help="List the stored chains instead.")
@json_option
@click.pass_obj
def command(target: Target, chains: bool, as_json: bool) -> None:
    """Describe the set in use."""
    if not chains:
        (print_json if as_json else print_fields)(asdict(target.open().status()))
    elif as_json:
        print_json(target.open().stored_chains())
    else:
        header = ["id", "chain", "residues", "resolution", "R-free", "culled by", "file"]
        print_table(header, map(astuple, target.open().stored_chains()))
