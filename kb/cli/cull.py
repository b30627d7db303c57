import click

from kb.cli._options import POSITIVE, Target, jobs_option, json_option, scheduler_option
from kb.cli._output import print_result


@click.command()
@click.option("--max-identity", type=POSITIVE, required=True, help="Between counted chains, from 0.4 to 1.")
@jobs_option
@scheduler_option
@json_option
@click.pass_obj
def command(target: Target, max_identity: float, jobs: int | None, as_json: bool) -> None:
    """Choose a set's representatives again, at another identity limit."""
    from loaders.maintenance import recull

    print_result(recull(max_identity, db=target.db, set_name=target.set_name, jobs=jobs), as_json)
