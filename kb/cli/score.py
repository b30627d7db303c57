"""`kb score`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from kb.cli._options import (
    PATH,
    Target,
    allow_small_option,
    jobs_option,
    json_option,
    plot_option,
    scheduler_option,
)
from kb.cli._output import plain, print_json, print_table, progress_bar, warn
from kb.errors import InputError

if TYPE_CHECKING:
    from kb.tasks.score import Ranking


@click.command()
@click.argument("files", nargs=-1, required=True, type=click.Path(readable=False))
@click.option("--common", is_flag=True, help="Score only the residues and atoms that all the models have.")
@click.option(
    "--backbone", is_flag=True, help="Use the residue-level score, which needs only CA or N, CA and C."
)
@click.option("--profile", is_flag=True, help="Give the score of each residue too.")
@click.option(
    "--copies",
    metavar="DIR",
    type=PATH,
    help="Copy each file here, with its residues' scores in the B column.",
)
@plot_option
@jobs_option
@scheduler_option
@json_option
@allow_small_option
@click.pass_obj
def command(
    target: Target,
    files: tuple[str, ...],
    profile: bool,
    plot: Path | None,
    as_json: bool,
    allow_small: bool,
    **options: Any,
) -> None:
    """Rank models of a protein, best first; lower scores are better.

    FILES are PDB or mmCIF files, or folders of them. Each model of a file is scored.
    """
    from kb.tasks.score import ANOTHER_PROTEIN, score

    knowledge = target.open(allow_small=allow_small)
    with progress_bar("Files") as progress:
        ranking = score(files, knowledge, profiles=profile or bool(plot), progress=progress, **options)
    if plot:
        from kb.plots import save_figure
        from kb.plots.score import plot_ranking

        save_figure(plot_ranking(ranking), plot)
    if as_json:
        _print_json(ranking, profile)
    else:
        _print_ranking(ranking)
        if profile:
            _print_profiles(ranking)
    flagged = sum(bool(model.flags) for model in ranking.models)
    if any(ANOTHER_PROTEIN in model.flags for model in ranking.models):
        warn("these are not all models of one protein, and scores of different proteins cannot be compared")
    elif flagged and len(ranking.models) > 1:
        warn(
            f"{flagged} of the {len(ranking.models)} models lack atoms or differ in their residues, so the "
            "scores may not be comparable; --common scores only what all of them have"
        )
    for message in ranking.failed:
        warn(message)
    if ranking.failed:
        raise InputError(f"{len(ranking.failed)} of the files could not be scored")


def _print_json(ranking: "Ranking", profile: bool) -> None:
    rows = [plain(model) | {"statistics": plain(ranking.statistics)} for model in ranking.models]
    print_json([{key: value for key, value in row.items() if profile or key != "profile"} for row in rows])


def _print_ranking(ranking: "Ranking") -> None:
    click.echo(f"Statistics: {ranking.statistics}", err=True)
    print_table(
        ["rank", "file", "model", "score", "residues", "per_residue", *ranking.models[0].terms, "flags"],
        (
            [
                *(rank, model.file, model.model, model.score, model.residues, model.per_residue),
                *model.terms.values(),
                "; ".join(model.flags),
            ]
            for rank, model in enumerate(ranking.models, start=1)
        ),
    )


def _print_profiles(ranking: "Ranking") -> None:
    for model in ranking.models:
        profile = model.profile
        assert profile is not None
        click.echo(f"\n{model.file}, model {model.model}")
        chains = [chain or "-" for chain in profile.chain]
        labels = [f"{number}{code}" for number, code in zip(profile.number, profile.insertion, strict=True)]
        print_table(
            ["chain", "residue", "name", "score", *profile.terms],
            zip(chains, labels, profile.residue_name, profile.score, *profile.terms.values(), strict=True),
        )
