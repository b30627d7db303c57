from pathlib import Path
from typing import Any

import click

from kb.cli._options import Target, json_option, plot_option
from kb.cli._output import print_fields, print_json, print_table
from kb.cli._statistics import k_option, temperature_option, weight_option

_SHOWN_PROBABILITY = 1e-4


@click.command()
@click.argument("first")
@click.argument("second")
@click.option("--via", metavar="RES,...", help="The residues between, such as GLY or GLY,X.")
@click.option("--separation", type=int, help="Residues apart. Default: 1, or what --via implies.")
@click.option(
    "--ss",
    "secondary",
    type=click.Choice(["helix", "strand", "coil"], case_sensitive=False),
    help="Only where all the residues lie in one helix or strand; coil is the rest.",
)
@click.option("--non-local", is_flag=True, help="Any two heavy atoms of residues far apart in sequence.")
@click.option("--raw", is_flag=True, help="Use the plain counts, without smoothing.")
@k_option
@temperature_option
@weight_option
@json_option
@plot_option
@click.pass_obj
def command(
    target: Target, first: str, second: str, non_local: bool, as_json: bool, plot: Path | None, **options: Any
) -> None:
    """Show one distance's distribution, bounds and potential.

    FIRST and SECOND are RESIDUE:ATOM in sequence order, such as ALA:CA TRP:CB. X is any residue.
    """
    if not non_local:
        found = target.open().query(first, second, **options)
    elif {options.pop(name) for name in ("via", "separation", "secondary")} == {None}:
        found = target.open().query_non_local(first, second, **options)
    else:
        raise click.UsageError("--non-local goes with none of --via, --separation and --ss.")
    if plot:
        from kb.plots import save_figure
        from kb.plots.distances import plot_distribution

        save_figure(plot_distribution(found), plot)
    if as_json:
        print_json(found)
        return
    print_fields(
        {
            "type": found.type,
            "statistics": f"{found.statistics} ({'raw' if found.raw else 'smoothed'})",
            "observations": found.count,
            "mean": found.mean,
            "sd": found.sd,
            "bounds": f"{found.lower:.3f} to {found.upper:.3f} A (mean -+ {found.k:g} SD)",
            "highest density": f"{found.density_lower:.3f} to {found.density_upper:.3f} A",
        }
        if found.count or not found.raw
        else {"type": found.type, "statistics": str(found.statistics), "observations": 0}
    )
    shown = ((found.counts > 0) | (found.probability > _SHOWN_PROBABILITY)).nonzero()[0]
    if len(shown):
        edges = [f"{n * found.bin_width:.{2 if non_local else 1}f}" for n in range(len(found.counts) + 1)]
        rows = (
            [f"{edges[n]}-{edges[n + 1]}", found.counts[n], f"{found.probability[n]:.5f}", found.energy[n]]
            for n in range(shown[0], shown[-1] + 1)
        )
        click.echo()
        print_table(["bin (A)", "count", "probability", "energy (kcal/mol)"], rows)
