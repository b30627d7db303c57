"""Options that several commands share, so that each has one name and one meaning."""

import math
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

if TYPE_CHECKING:
    from kb.store.knowledge_base import KnowledgeBase


@dataclass(frozen=True)
class Target:
    """What `--db` and `--set` name. Commands receive it through `click.pass_obj`."""

    db: str | None
    set_name: str | None

    def open(self, *, allow_small: bool = False) -> "KnowledgeBase":
        from kb.store.knowledge_base import KnowledgeBase

        knowledge = KnowledgeBase(self.db, self.set_name, allow_small=allow_small)
        return click.get_current_context().with_resource(knowledge)


class Number(click.FloatRange):
    """A float in a range; unlike click's own, it refuses nan and inf."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        number = super().convert(value, param, ctx)
        if not math.isfinite(number):
            self.fail(f"{value} is not a finite number.", param, ctx)
        return number


def refuse_options(names: Collection[str], reason: str) -> None:
    """It is wrong usage to give any of these options, which would be ignored."""
    context = click.get_current_context()
    for option in context.command.params:
        if option.name in names and context.get_parameter_source(option.name) is ParameterSource.COMMANDLINE:
            raise click.UsageError(f"{'/'.join([option.opts[0], *option.secondary_opts])} {reason}.")


def _check_plot(ctx: click.Context, param: click.Parameter, path: Path | None) -> Path | None:
    """A wrong extension is better found before a long run than after it."""
    if path is not None:
        from kb.plots import plot_format

        plot_format(path)
    return path


def _column_range(ctx: click.Context, param: click.Parameter, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"\s*(\d{1,9})\s*[-:]\s*(\d{1,9})\s*", text)):
        raise click.BadParameter("give the first and last query position, such as 1-250")
    return int(match[1]), int(match[2])


def _join_cluster(ctx: click.Context, param: click.Parameter, address: str | None) -> None:
    if address and not ctx.resilient_parsing:
        from kb.parallel import on_cluster

        ctx.with_resource(on_cluster(address))


PATH = click.Path(path_type=Path, readable=False)
"""Not checked by click: a file that cannot be read is a failure (status 1), not wrong usage."""
POSITIVE = Number(min=0, min_open=True)

json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
jobs_option = click.option("--jobs", "-j", type=click.IntRange(min=1), help="Processes. Default: all cores.")
scheduler_option = click.option(
    "--scheduler",
    metavar="ADDRESS",
    callback=_join_cluster,
    expose_value=False,
    help="Run on this Dask scheduler.",
)
columns_option = click.option(
    "--columns", metavar="FIRST-LAST", callback=_column_range, help="Use only these query positions."
)
seed_option = click.option("--seed", type=click.IntRange(min=0), default=0, help="Random seed.")
plot_option = click.option("--plot", type=PATH, callback=_check_plot, help="Draw a .png, .svg or .pdf file.")
allow_small_option = click.option(
    "--allow-small", is_flag=True, help="Use statistics from fewer than 20,000 residues."
)
