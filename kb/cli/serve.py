from contextlib import suppress
from importlib.util import find_spec
from typing import Any

import click

from kb.cli._options import Number, Target, allow_small_option
from kb.errors import KbError


@click.command()
@click.option(
    "--host", default="127.0.0.1", help="The address to listen on; 0.0.0.0 opens it to the network."
)
@click.option("--port", type=click.IntRange(0, 65535), default=8000, help="0 takes any free port.")
@click.option(
    "--time-limit",
    type=Number(min=0.1, max=3600),
    default=30.0,
    metavar="SECONDS",
    help="An on-demand query or a download is stopped after this long.",
)
@click.option("--jobs", "-j", type=click.IntRange(min=1), default=2, help="Processes for such requests.")
@click.option("--queue", type=click.IntRange(min=0), default=16, help="How many may wait; others get 503.")
@allow_small_option
@click.option("--access-log", is_flag=True, help="Log each request.")
@click.pass_obj
def command(target: Target, host: str, port: int, access_log: bool, **settings: Any) -> None:
    """Serve the statistics over HTTP, read-only, with a web page."""
    if not all(map(find_spec, ("fastapi", "uvicorn", "httptools"))):
        raise KbError("this needs the 'service' extra; in protein-kb's folder, run: pip install '.[service]'")
    from kb.service.server import serve
    from kb.service.settings import Settings

    with suppress(KeyboardInterrupt):
        chosen = Settings(db=target.db, set_name=target.set_name, **settings)
        serve(chosen, host, port, access_log=access_log, announce=click.echo)
