from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from kb.cli._options import PATH, POSITIVE, Target, allow_small_option, json_option, plot_option
from kb.cli._output import print_json, warn
from kb.cli._statistics import k_option, temperature_option, weight_option
from kb.errors import InputError
from kb.formats.exports import BOUNDS_FORMATS, POTENTIAL_FORMATS, parse_segments, parse_separations


@click.group()
def command() -> None:
    """Write bounds or potentials for a protein, as input for CNS, CHARMM and others."""


def _parsed_by(parse: Callable[[str], Any]) -> Callable[..., Any]:
    def callback(ctx: click.Context, param: click.Parameter, value: str | tuple[str, ...]) -> Any:
        try:
            return parse(value if isinstance(value, str) else ",".join(value))
        except InputError as error:
            raise click.BadParameter(str(error)) from None

    return callback


def _shared_options(formats: tuple[str, ...]) -> Callable[[Any], Any]:
    options: list[Callable[[Any], Any]] = [
        click.argument("file", type=PATH, required=False),
        click.option("--sequence", help="One-letter codes, in place of FILE; numbered from 1."),
        click.option("--output", "-o", type=PATH, required=True, help="The file to write."),
        click.option(
            "--format", type=click.Choice(formats, case_sensitive=False), help="Default: by extension."
        ),
        click.option("--residues", metavar="RANGES", help="Only these, such as A:10-25,40-50."),
        click.option(
            "--separations",
            default="1,2",
            callback=_parsed_by(parse_separations),
            help="Residues apart, up to 5.",
        ),
        click.option(
            "--ss",
            "secondary",
            metavar="SOURCE",
            help="'structure' (assigned from FILE), letters such as CCHHHEEC, or a PSIPRED or DSSP file.",
        ),
        click.option(
            "--cis", metavar="RESIDUES", help="Residues after a cis bond, if FILE does not show it."
        ),
        click.option(
            "--segment",
            "segments",
            metavar="CHAIN=NAME",
            multiple=True,
            callback=_parsed_by(parse_segments),
            help="CNS or CHARMM segid.",
        ),
        allow_small_option,
        json_option,
        plot_option,
        click.pass_obj,
    ]

    def decorate(function: Any) -> Any:
        for option in reversed(options):
            function = option(function)
        return function

    return decorate


@command.command()
@_shared_options(BOUNDS_FORMATS)
@k_option
@click.option(
    "--interval", type=click.Choice(["sd", "density"]), default="sd", help="density: the shortest one."
)
@click.option("--force-constant", type=POSITIVE, default=10.0, help="K of K x excess^2, in kcal/mol/A^2.")
def bounds(target: Target, **options: Any) -> None:
    """Lower and upper limits on distances between nearby residues. FILE is PDB, mmCIF or FASTA."""
    from kb.tasks.export import export_bounds

    _run(export_bounds, target, **options)


@command.command()
@_shared_options(POTENTIAL_FORMATS)
@temperature_option
@weight_option
def potentials(target: Target, **options: Any) -> None:
    """Mean-force potentials on distances between nearby residues. FILE is PDB, mmCIF or FASTA."""
    from kb.tasks.export import export_potentials

    _run(export_potentials, target, **options)


def _run(
    export: Callable[..., Any],
    target: Target,
    file: Path | None,
    sequence: str | None,
    output: Path,
    allow_small: bool,
    as_json: bool,
    plot: Path | None,
    **options: Any,
) -> None:
    from kb.formats.sequences import protein_of_sequence
    from kb.tasks.export import Scope

    if (file is None) == (sequence is None):
        raise click.UsageError("Give either FILE or --sequence.")
    scope = Scope(
        **{name: options.pop(name) for name in ("separations", "residues", "secondary", "cis", "segments")}
    )
    protein = file or protein_of_sequence(sequence or "")
    result = export(protein, output, target.open(allow_small=allow_small), scope=scope, **options)
    result.write()
    if plot:
        from kb.plots import save_figure
        from kb.plots.distances import plot_export

        save_figure(plot_export(result.request), plot)
    for warning in result.warnings:
        warn(warning)
    if as_json:
        names = "distances", "instructions", "warnings", "statistics"
        print_json({"files": list(result.files)} | {name: getattr(result, name) for name in names})
        return
    first, *others = result.files
    rest = (
        f" and {len(others):,} tables in {others[0].parent}"
        if len(others) > 1
        else "".join(f" and {p}" for p in others)
    )
    click.echo(f"Wrote {result.distances:,} distances to {first}{rest}.\nStatistics: {result.statistics}")
    if result.instructions:
        click.echo("\n  ".join(["To use it:", *result.instructions]))
