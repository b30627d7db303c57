"""`kb buildup`."""

from dataclasses import astuple
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from kb.cli._options import (
    PATH,
    POSITIVE,
    Target,
    allow_small_option,
    json_option,
    plot_option,
    refuse_options,
    seed_option,
)
from kb.cli._output import print_fields, print_json, print_table, warn
from kb.cli._restraints import offset_option

if TYPE_CHECKING:
    from kb.tasks.buildup import Buildup, Method


@click.command()
@click.argument("bounds", type=PATH, nargs=-1)
@click.option("--from-structure", type=PATH, help="Make the bounds from this structure and its B-factors.")
@click.option(
    "--cutoff", type=POSITIVE, default=5.0, help="With --from-structure: the longest distance, in A."
)
@click.option("--output", "-o", type=PATH, help="A .tsv table at full precision, or a .pdb or .cif file.")
@click.option("--sequence", help="For restraints that lack it: chains divided by /, each numbered from 1.")
@click.option("--protein", type=PATH, help="A sequence or structure file instead; coordinates are not used.")
@click.option(
    "--method",
    type=click.Choice(["auto", "bounds", "protein"]),
    default="auto",
    help="The bounds alone, or with covalent geometry and the statistics, which auto adds if need be.",
)
@click.option("--no-statistics", is_flag=True, help="Leave the database's bounds out of a protein.")
@click.option(
    "--no-joint", is_flag=True, help="Enlarge each radius in turn, but do not maximise their volume."
)
@click.option(
    "--tolerance",
    type=POSITIVE,
    help="Bounds that conflict by more A are an error. Default: 0.1; protein: 1.",
)
@offset_option
@seed_option
@plot_option
@json_option
@allow_small_option
@click.pass_obj
def command(
    target: Target,
    bounds: tuple[Path, ...],
    from_structure: Path | None,
    cutoff: float,
    output: Path | None,
    sequence: str | None,
    protein: Path | None,
    method: "Method",
    no_statistics: bool,
    no_joint: bool,
    tolerance: float | None,
    offset: int | dict[str, int] | None,
    seed: int,
    plot: Path | None,
    as_json: bool,
    allow_small: bool,
) -> None:
    """Find positions and fluctuation radii from distance bounds.

    BOUNDS are files of 'i j lower upper' lines with atoms numbered from 1, tables as 'kb export bounds'
    writes them, or NEF, NMR-STAR, CNS or CYANA restraints.
    """
    if bool(bounds) == (from_structure is not None):
        raise click.UsageError("give either BOUNDS or --from-structure.")
    if sequence is not None and protein:
        raise click.UsageError("give either --sequence or --protein.")
    if bounds:
        refuse_options(["cutoff"], "applies only to --from-structure")
    else:
        refuse_options(["sequence", "protein", "method", "tolerance", "offset"], "applies only to BOUNDS")
    if output and output.resolve() in [path.resolve() for path in (*bounds, from_structure, protein) if path]:
        raise click.UsageError(f"{output} is an input; name another output file.")
    from kb.formats.sequences import protein_of_sequence
    from kb.tasks.buildup import build_up, build_up_from_structure, output_format

    if output:
        output_format(output)
    if from_structure:
        result = build_up_from_structure(from_structure, cutoff=cutoff, joint=not no_joint, seed=seed)
    else:
        result = build_up(
            bounds,
            None if no_statistics else lambda: target.open(allow_small=allow_small),
            protein=protein if sequence is None else protein_of_sequence(sequence),
            method=method,
            offset=offset,
            joint=not no_joint,
            tolerance=tolerance,
            seed=seed,
        )
    for warning in result.warnings:
        warn(warning)
    if output:
        result.write(output)
    if plot:
        from kb.plots import save_figure
        from kb.plots.buildup import radii_figure

        expected = result.comparison.radius if result.comparison else None
        save_figure(radii_figure(result.radius, result.determined, expected), plot)
    _report(result, as_json=as_json)


def _report(result: "Buildup", *, as_json: bool) -> None:
    summary: dict[str, Any] = {
        "method": result.method,
        "atoms": len(result.radius),
        "determined": result.determined.sum(),
        "pieces": result.piece.max() + 1,
        "hand": result.hand,
        "mean_radius": result.radius.mean(),
        "sum_of_cubes": (result.radius**3).sum(),
    }
    if result.comparison:
        summary |= {"rmsd": result.comparison.rmsd, "radius_correlation": result.comparison.correlation}
    missed = result.violations
    if as_json:
        details = {"undetermined": result.names(~result.determined), "warnings": result.warnings}
        print_json(summary | {"violations": missed, "statistics": result.statistics} | details)
        return
    summary |= {"bounds": missed.bounds, "violated": missed.violated, "largest_violation": missed.largest}
    if result.statistics:
        summary["statistics"] = str(result.statistics)
    # Three decimals would show an exact result as 0.000.
    print_fields(
        {
            name.replace("_", " "): f"{value:.4g}" if isinstance(value, float) else value
            for name, value in summary.items()
        }
    )
    if missed.worst:
        click.echo()
        print_table(["first", "second", "lower", "upper", "distance"], map(astuple, missed.worst))
