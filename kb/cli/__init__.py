"""The `kb` command. Each module here whose name has no leading underscore holds one `command`."""

import importlib
import pkgutil
from typing import Any

import click

from kb.cli._options import Target
from kb.errors import KbError


class _Commands(click.Group):
    """Imports a command only when it is used, and turns a user's mistake into one line."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_")]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        return importlib.import_module(f"{__name__}.{cmd_name}").command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KbError as error:
            raise click.ClickException(str(error)) from None
        except click.NoSuchOption as error:
            if error.option_name in ("--db", "--set"):
                raise click.UsageError(f"{error.option_name} goes before the command.", ctx) from None
            raise
        except MemoryError:
            raise click.ClickException("out of memory") from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.option(
    "--db",
    metavar="URL|FILE",
    type=click.Path(readable=False),  # so that the shell completes file names
    help="A PostgreSQL URL, an SQLite file or 'bundled'. Default: $KB_DATABASE_URL, "
    "then your own SQLite file once it holds something, then the bundled statistics.",
)
@click.option("--set", "set_name", metavar="NAME", help="The set of structures within the database.")
@click.version_option(package_name="protein-kb")
@click.pass_context
def main(ctx: click.Context, db: str | None, set_name: str | None) -> None:
    """Statistics from X-ray structures, as restraints, potentials and tools that use them."""
    ctx.obj = Target(db, set_name)
