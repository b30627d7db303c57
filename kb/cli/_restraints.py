"""The options of commands that read NMR restraints."""

import re

import click

from kb.cli._options import PATH


def _parse_offsets(
    ctx: click.Context, param: click.Parameter, values: tuple[str, ...]
) -> int | dict[str, int] | None:
    offsets: dict[str, int] = {}
    for text in (part for value in values for part in value.split(",")):
        if not (found := re.fullmatch(r"\s*(?:(\w+)[:=])?([-+]?\d{1,6})\s*", text)):
            raise click.BadParameter(f"{text!r} is neither a number nor CHAIN:NUMBER, such as 19 or B:-100.")
        chain = found[1] or ""
        if chain in offsets or (offsets and "" in (chain, *offsets)):
            raise click.BadParameter("give one number for all chains, or one CHAIN:NUMBER for each.")
        offsets[chain] = int(found[2])
    return offsets.get("", offsets or None)


restraints_option = click.option(
    "--restraints",
    "-r",
    "restraint_files",
    type=PATH,
    multiple=True,
    help="A NEF, NMR-STAR, CNS/Xplor, CYANA or deposited .mr file. Put -r before each file.",
)
offset_option = click.option(
    "--offset",
    metavar="[CHAIN:]N",
    multiple=True,
    callback=_parse_offsets,
    help="Add N to the residue numbers of the restraints, in all chains or in one chain of the structure. "
    "Default: found from the names and the fit.",
)
