"""`kb refine`."""

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from kb.cli._options import (
    PATH,
    POSITIVE,
    Number,
    Target,
    allow_small_option,
    jobs_option,
    json_option,
    plot_option,
    refuse_options,
    scheduler_option,
    seed_option,
)
from kb.cli._output import plain, print_json, print_table, progress_bar, warn
from kb.cli._restraints import offset_option, restraints_option

if TYPE_CHECKING:
    from kb.tasks.refine_model import Measures, ModelRefinement

_TERMS = "bounds,potentials,torsions,hydrogen-bonds,packing,secondary-structure,residue-pairs"
_NEED_RESTRAINTS = (
    "from_extended",
    "no_statistics",
    "terms",
    "k",
    "with_polish",
    "disulfides",
    "cis",
    "offset",
)
_EXCLUDE_RESTRAINTS = ("protocol", "plddt")


def _joined(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> str | None:
    return ",".join(values) if values else None


def _split_terms(ctx: click.Context, param: click.Parameter, text: str) -> list[str]:
    names = [name.strip().lower() for name in text.split(",")]
    if unknown := set(names) - set(_TERMS.split(",")):
        raise click.BadParameter(f"{min(unknown)!r} is not one of {_TERMS}.")
    return names


@click.command()
@click.argument("start", type=PATH)
@restraints_option
@click.option("--output", "-o", type=PATH, required=True, help="The models, best first: .pdb or .cif.")
@click.option(
    "--models",
    type=click.IntRange(1, 9999),
    help="Models to calculate. Default: one for each given model; with restraints and no ensemble, 20.",
)
@click.option("--keep", type=click.IntRange(1, 9999), help="Write only the best of them. Default: all.")
@click.option(
    "--from-extended", is_flag=True, help="Fold from an extended chain, ignoring START's coordinates."
)
@click.option(
    "--loops", metavar="RANGES", multiple=True, callback=_joined, help="Move only these: 167-171,B:195-199."
)
@click.option(
    "--protocol",
    type=click.Choice(["average", "paper"]),
    default="average",
    help="Without restraints: sample and average, or the paper's generations and annealing.",
)
@click.option(
    "--plddt/--no-plddt",
    default=None,
    help="Without restraints: whether the B column holds pLDDT. Default: judged from its values.",
)
@click.option("--no-statistics", is_flag=True, help="Leave out all the database terms.")
@click.option(
    "--terms", metavar="LIST", default=_TERMS, callback=_split_terms, help="The database terms to use."
)
@click.option("-k", type=POSITIVE, default=2.0, help="The database's bounds are its means -+ this many SD.")
@click.option(
    "--effort", type=Number(0.01, 1000), default=1.0, help="A factor for the number of annealing steps."
)
@click.option("--polish", "with_polish", is_flag=True, help="End with a minimisation in OpenMM's Amber.")
@click.option(
    "--disulfide",
    "disulfides",
    metavar="PAIRS",
    multiple=True,
    callback=_joined,
    help="Bond these: 3-40,A:11-B:11.",
)
@click.option(
    "--cis", metavar="RESIDUES", multiple=True, callback=_joined, help="Make the bond before these cis."
)
@offset_option
@click.option("--reference", type=PATH, help="A structure for the report to compare with.")
@click.option("--html", type=PATH, help="Write the report, with plots, as one self-contained page.")
@plot_option
@seed_option
@jobs_option
@scheduler_option
@json_option
@allow_small_option
@click.pass_obj
def command(
    target: Target,
    start: Path,
    restraint_files: tuple[Path, ...],
    no_statistics: bool,
    html: Path | None,
    plot: Path | None,
    as_json: bool,
    allow_small: bool,
    **options: Any,
) -> None:
    """Refine a predicted model, or with -r refine or fold a protein under NMR restraints.

    START is a PDB or mmCIF file with one or more models. With restraints it may be a sequence: FASTA, NEF,
    NMR-STAR or CYANA .seq. The report of `kb validate` follows the calculation.
    """
    unused = _EXCLUDE_RESTRAINTS if restraint_files else _NEED_RESTRAINTS
    refuse_options(
        unused, "is for refinement without restraints" if restraint_files else "needs restraints (-r)"
    )
    if options["loops"] and options["from_extended"]:
        raise click.UsageError("--loops keeps the rest of the structure, so it excludes --from-extended.")
    if options["models"] and (options["keep"] or 0) > options["models"]:
        raise click.UsageError("--keep is more than --models.")
    options = {name: value for name, value in options.items() if name not in unused}

    from kb.cli._validation import print_validation, write_validation_page
    from kb.tasks.refine import Refinement, refine_nmr
    from kb.tasks.refine_model import ModelRefinement, refine_model
    from kb.tasks.validate import ramachandran_maps

    knowledge = None if no_statistics else target.open(allow_small=allow_small)
    result: Refinement
    with _stopping_gently(), progress_bar("Models" if restraint_files else "Runs") as progress:
        if restraint_files or knowledge is None:
            result = refine_nmr(start, restraint_files, knowledge, progress=progress, warn=warn, **options)
        else:
            result = refine_model(start, knowledge, progress=progress, warn=warn, **options)
    report = result.validation
    maps = ramachandran_maps(knowledge) if knowledge and (html or plot) else None
    if html:
        write_validation_page(html, report, maps, title=f"Refinement of {start.name}")
    if plot:
        from kb.plots import save_figure
        from kb.plots.validation import overview_figure

        save_figure(overview_figure(report, maps), plot)
    if as_json:
        run = {"output": options["output"], "calculated": result.calculated, "energies": result.energies}
        if isinstance(result, ModelRefinement):
            run |= {"protocol": options["protocol"], "changes": result.changes}
        print_json(run | plain(report))
    else:
        if isinstance(result, ModelRefinement):
            _print_changes(result)
        print_validation(report)


def _print_changes(result: "ModelRefinement") -> None:
    def cells(measures: "Measures") -> dict[str, str]:
        favoured = "-" if measures.favoured is None else f"{measures.favoured:.1%}"
        found = {"score": f"{measures.score:.0f}", "clashes": str(measures.clashes), "favoured": favoured}
        return found | ({"GDT-HA": f"{measures.reference.gdt_ha:.3f}"} if measures.reference else {})

    rows = []
    for place, change in enumerate(result.changes, start=1):
        before, after = cells(change.before), cells(change.after)
        steps = [f"{before[name]} -> {after[name]}" for name in before]
        rows.append([place, change.source, "yes" if change.plddt else "no", change.moved, *steps])
    click.echo("Changes")
    print_table(["model", "from", "pLDDT", "CA RMSD (A)", *before], rows)
    click.echo()


@contextmanager
def _stopping_gently() -> Iterator[None]:
    """A batch system's SIGTERM acts like Ctrl-C, so that the finished models are kept."""
    parent = os.getpid()

    def stop(number: int, frame: object) -> None:
        if os.getpid() != parent:  # a forked worker inherits the handler
            os._exit(1)
        raise KeyboardInterrupt

    previous = signal.signal(signal.SIGTERM, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
