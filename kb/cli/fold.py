"""`kb fold`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from kb.cli._options import (
    PATH,
    Number,
    Target,
    allow_small_option,
    columns_option,
    jobs_option,
    json_option,
    plot_option,
    refuse_options,
    scheduler_option,
    seed_option,
)
from kb.cli._output import print_fields, print_json, print_table, progress_bar, warn

if TYPE_CHECKING:
    from kb.folds.reference import Reference
    from kb.plots.folds import Outcome
    from kb.tasks.fold import FoldResult
    from kb.tasks.fold_ranking import DecoyRanking, RankedModel

_DIAGRAMS = 3
_ONLY_FOR_FOLDING = ("models", "effort", "force", "seed")


@click.command()
@click.argument("files", metavar="ALIGNMENT [DECOYS]...", type=PATH, nargs=-1, required=True)
@click.option("--output", "-o", metavar="DIR", type=PATH, help="The folder for the models and ranking.tsv.")
@click.option("--query", metavar="ID", help="The row to fold, by id or number. Default: the first.")
@columns_option
@click.option("--contacts", type=PATH, help="Use this map, from any tool, instead of predicting one.")
@click.option(
    "--ss", "secondary_structure", type=PATH, help="A PSIPRED or DSSP file, or a file of H, E and C."
)
@click.option(
    "--rebalance/--no-rebalance", default=True, help="Rebalance the contacts that pack the elements."
)
@click.option(
    "--no-contacts", is_flag=True, help="Use no contacts, as a control. Folding then needs --force."
)
@click.option("--models", type=click.IntRange(1, 999), default=10, help="All-atom models to write.")
@click.option(
    "--effort", type=Number(0.01, 100), default=1.0, help="A factor for the number of models tried."
)
@click.option("--force", is_flag=True, help="Write the best models even if the contacts support no fold.")
@click.option("--reference", type=PATH, help="A known structure to compare the results with.")
@click.option("--topology", is_flag=True, help="The files are structures: print their topology strings.")
@plot_option
@seed_option
@jobs_option
@scheduler_option
@json_option
@allow_small_option
@click.pass_obj
def command(
    target: Target,
    files: tuple[Path, ...],
    topology: bool,
    no_contacts: bool,
    plot: Path | None,
    as_json: bool,
    allow_small: bool,
    **options: Any,
) -> None:
    """Predict a protein's fold from an alignment, or rank your own models of it.

    With ALIGNMENT alone, ranked all-atom models are written to DIR, unless the contacts support no fold.
    DECOYS are PDB or mmCIF files, or folders of them, to rank instead.
    """
    if topology:
        refuse_options([*options, "no_contacts"], "does not go with --topology")
        _print_topologies(files, plot, as_json)
        return
    if no_contacts:
        refuse_options(["contacts"], "does not go with --no-contacts")
    alignment, *decoys = files
    if decoys:
        refuse_options(_ONLY_FOR_FOLDING, "does not go with decoys to rank")
    elif options["output"] is None:
        raise click.UsageError("give a folder for the models with -o.")

    from kb.tasks.fold import fold
    from kb.tasks.fold_inputs import FoldInputs
    from kb.tasks.fold_ranking import rank_decoys

    sources = ("query", "columns", "contacts", "secondary_structure", "rebalance")
    inputs = FoldInputs(use_contacts=not no_contacts, **{name: options.pop(name) for name in sources})
    knowledge = target.open(allow_small=allow_small)
    with progress_bar("Models") as progress:
        if decoys:
            shared = {name: value for name, value in options.items() if name not in _ONLY_FOR_FOLDING}
            ranked = rank_decoys(alignment, decoys, knowledge, inputs, progress=progress, **shared)
        else:
            folded = fold(alignment, knowledge, inputs, progress=progress, **options)
    if decoys:
        _report_decoys(ranked, plot, as_json)
    else:
        _report_folds(folded, plot, as_json)


def _report_folds(result: "FoldResult", plot: Path | None, as_json: bool) -> None:
    names = ("query", "verdict", "reason", "confidence", "expected_tm_score", "covariation")
    fields = {name: getattr(result, name) for name in names}
    fields["lattice_folds"] = len(result.search.traces) if result.search else 0
    if as_json:
        fields["secondary_structure"] = result.secondary_structure
    _report(result, fields, as_json)
    if result.reason:
        remedy = "Do not rely on these models" if result.models else "--force writes the best guesses"
        warn(f"no fold is offered: {result.reason}. {remedy}.")
    if plot and not result.ranking:
        warn(f"{plot} is not drawn, as there is no model")
    elif plot:
        outcomes = {}
        if (known := result.reference) and result.search:
            stages = {"CA models": result.search.traces, "Annealed backbones": result.search.backbones}
            outcomes = {
                title: [(c.scores.structure, c.scores.contact, known.is_true_fold(c.ca)) for c in candidates]
                for title, candidates in stages.items()
            }
        _draw(plot, result.ranking, result.reference, outcomes)


def _report_decoys(result: "DecoyRanking", plot: Path | None, as_json: bool) -> None:
    _report(result, {"query": result.query} | ({"failed": result.failed} if as_json else {}), as_json)
    if plot:
        outcomes = [(row.structure_score, row.contact_score, bool(row.true_fold)) for row in result.ranking]
        _draw(plot, result.ranking, result.reference, {"Decoys": outcomes} if result.reference else {})
    if result.failed:
        raise click.ClickException("not ranked: " + "; ".join(result.failed))


def _report(result: "FoldResult | DecoyRanking", fields: dict[str, Any], as_json: bool) -> None:
    from kb.tasks.fold_ranking import table_of

    for message in result.warnings:
        warn(message)
    if result.reference:
        fields["reference_topology"] = str(result.reference.topology)
    if as_json:
        print_json(fields | {"ranking": result.ranking, "statistics": result.statistics})
        return
    if result.ranking:
        header, rows = table_of(result.ranking)
        shown = sorted(
            (n for n, name in enumerate(header) if name != "origin"), key=lambda n: header[n] == "topology"
        )
        print_table([header[n] for n in shown], ([row[n] for n in shown] for row in rows))
    fields["statistics"] = str(result.statistics)
    print_fields({name: value for name, value in fields.items() if value is not None})


def _draw(
    plot: Path,
    ranking: Sequence["RankedModel"],
    reference: "Reference | None",
    outcomes: Mapping[str, Sequence["Outcome"]],
) -> None:
    from kb.plots import save_figure
    from kb.plots.folds import plot_folds

    titles: dict[str, str] = {}
    for row in ranking:
        titles.setdefault(row.topology, f"Rank {row.rank}: {Path(row.file).name}")
    diagrams = {title: text for text, title in list(titles.items())[:_DIAGRAMS]}
    if reference:
        diagrams["Reference"] = str(reference.topology)
    save_figure(plot_folds(diagrams, outcomes), plot)


def _print_topologies(files: Sequence[Path], plot: Path | None, as_json: bool) -> None:
    from kb.plots import save_figure
    from kb.plots.folds import MOST_DIAGRAMS, plot_folds
    from kb.tasks.fold_ranking import fold_topologies
    from kb.tasks.score import model_files

    chains = [chain for file in model_files(files) for chain in fold_topologies(file)]
    if plot:
        if len(chains) > MOST_DIAGRAMS:
            warn(f"only the first {MOST_DIAGRAMS} chains are drawn")
        save_figure(plot_folds({f"{c.file} {c.chain}": c.topology for c in chains[:MOST_DIAGRAMS]}), plot)
    if as_json:
        print_json(chains)
    else:
        rows = [(c.file, c.chain, c.topology or None, " ".join(c.elements)) for c in chains]
        print_table(["file", "chain", "topology", "elements"], rows)
