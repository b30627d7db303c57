import re
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from kb.cli._options import (
    PATH,
    POSITIVE,
    Number,
    Target,
    allow_small_option,
    columns_option,
    jobs_option,
    json_option,
    plot_option,
    scheduler_option,
    seed_option,
)
from kb.cli._output import print_fields, print_json, print_table, progress_bar, warn

_DEFINITION = click.Choice(["centroid", "cb"], case_sensitive=False)
_SHALLOW = 50

_format_option = click.option(
    "--format",
    type=click.Choice(["rr", "ccmpred", "psicov", "evcouplings", "ecs"], case_sensitive=False),
    help="Default: by the extension (.rr, .mat, .psicov, .csv, .ec), else rr.",
)
_sequence_option = click.option(
    "--sequence",
    metavar="SEQ|FILE",
    help="For a map without one: the sequence, or a FASTA or alignment file.",
)
_map_definition_option = click.option(
    "--definition", type=_DEFINITION, help="The contacts that the map predicts. Default: cb."
)
_definition_option = click.option(
    "--definition",
    type=_DEFINITION,
    default="centroid",
    help="Contacts between pseudo-centroids or CB atoms.",
)


def _sequence(text: str | None) -> str | None:
    from kb.formats.alignments import read_alignment
    from kb.formats.sequences import parse_sequence

    if text is None:
        return None
    is_file = "." in text or "/" in text or (len(text) < 200 and Path(text).exists())
    return read_alignment(text).sequence if is_file else parse_sequence(text)


@click.group()
def command() -> None:
    """Predict, rebalance and evaluate residue contacts."""


@command.command()
@click.argument("alignments", metavar="MSA...", nargs=-1, required=True, type=PATH)
@click.option("--output", "-o", type=PATH, required=True, help="A file, or a folder for several alignments.")
@click.option("--query", metavar="ID", help="The query's id or row number. Default: the first sequence.")
@click.option(
    "--method",
    type=click.Choice(["learned", "dca", "mi", "mir", "mip", "mia", "partial"], case_sensitive=False),
    default="learned",
    help="dca: direct couplings. learned: those rescored as probabilities. The rest: mutual information.",
)
@click.option(
    "--rebalance/--no-rebalance",
    default=None,
    help="Correct the map by the contact laws. Default: for all but learned, which has them as inputs.",
)
@click.option(
    "--filter/--no-filter",
    default=None,
    help="Drop rows over 95% like the previous one or over 20% gaps. Default: all but learned and dca.",
)
@click.option("--weighting/--no-weighting", default=None, help="Identity weights. Default: learned and dca.")
@click.option("--identity", type=Number(0, 1, min_open=True), default=0.8, help="For the weighting.")
@columns_option
@click.option("--min-sequences", type=click.IntRange(min=1), default=10, help="Refuse fewer distinct rows.")
@click.option("--max-memory", metavar="GB", type=POSITIVE, help="Refuse a larger job. Default: what is free.")
@click.option("--model", type=PATH, help="A model from `kb contacts train`, in place of the shipped one.")
@_format_option
@plot_option
@jobs_option
@scheduler_option
@json_option
@allow_small_option
@click.pass_obj
def predict(
    target: Target,
    alignments: tuple[Path, ...],
    output: Path,
    format: str | None,
    plot: Path | None,
    jobs: int | None,
    as_json: bool,
    allow_small: bool,
    **choices: Any,
) -> None:
    """Score residue pairs from FASTA, A2M, A3M, Stockholm, Clustal or PSICOV alignments."""
    from kb.formats.contact_maps import map_format, write_contact_map
    from kb.tasks.contacts import ContactOptions, WrittenPrediction, predict_contact_files, predict_contacts

    options = ContactOptions(**choices)
    if options.model and options.method != "learned":
        raise click.UsageError("--model goes with --method learned")
    knowledge = target.open(allow_small=allow_small)
    if len(alignments) > 1 or output.is_dir():
        if plot:
            raise click.UsageError("--plot needs one alignment and one output file")
        with progress_bar("Alignments") as progress:
            written = predict_contact_files(
                alignments, output, knowledge, options, format=format or "rr", jobs=jobs, progress=progress
            )
    else:
        format = map_format(output, format)
        result = predict_contacts(alignments[0], knowledge, options)
        write_contact_map(result.map, output, format=format, remarks=result.remarks())
        written = [WrittenPrediction.of(alignments[0], output, result)]
        if plot:
            from kb.plots import contacts, save_figure

            save_figure(contacts.plot_scores(result.map), plot)

    done, failed = [w for w in written if not w.error], [w for w in written if w.error]
    for item in done:
        if (item.effective_sequences or 0) < _SHALLOW:
            warn(
                f"{item.file}: only {item.effective_sequences:.0f} effective sequences; expect low precision"
            )
    statistics = knowledge.status() if options.method == "learned" or options.rebalances else None
    if as_json:
        summary = {"method": options.method, "rebalanced": options.rebalances, "statistics": statistics}
        print_json(
            summary | {"predicted": done, "failed": [{"file": w.file, "reason": w.error} for w in failed]}
        )
    elif done and output != Path("/dev/stdout"):
        rows = [(w.output, w.query, w.columns, w.sequences, round(w.effective_sequences or 0)) for w in done]
        print_table(["output", "query", "columns", "sequences", "effective"], rows)
        if statistics:
            print_fields({"statistics": str(statistics)})
    if failed:
        raise click.ClickException("\n".join(str(item.error) for item in failed))


@command.command()
@click.argument("file", type=PATH)
@click.option("--output", "-o", type=PATH, help="Default: standard output.")
@_format_option
@_sequence_option
@_map_definition_option
@click.option("--sigma", type=Number(min=1), help="Range of the separation term. Default: 0.3 of the length.")
@plot_option
@json_option
@allow_small_option
@click.pass_obj
def rebalance(
    target: Target,
    file: Path,
    output: Path | None,
    format: str | None,
    sequence: str | None,
    definition: str | None,
    sigma: float | None,
    plot: Path | None,
    as_json: bool,
    allow_small: bool,
) -> None:
    """Correct a CASP RR, CCMpred, PSICOV or EVcouplings map by the contact laws."""
    from kb.formats.contact_maps import contact_map_text, map_format, write_contact_map
    from kb.tasks.contacts_maps import contact_laws, load_contact_map, rebalance_contacts

    format = map_format(output or "", format)
    knowledge = target.open(allow_small=allow_small)
    given = _sequence(sequence)
    result = rebalance_contacts(file, knowledge, sequence=given, definition=definition, sigma=sigma)
    statistics = knowledge.status()
    remarks = ["rebalanced by protein-kb", f"statistics {statistics}"]
    if output:
        write_contact_map(result.map, output, format=format, remarks=remarks)
    if plot:
        from kb.plots import contacts, save_figure

        laws = contact_laws(knowledge, definition=result.map.definition).laws
        save_figure(contacts.plot_comparison(load_contact_map(file, sequence=given), result.map, laws), plot)
    summary = {"length": len(result.map), "contacts": result.contacts, "size": result.size}
    if as_json:
        print_json(summary | {"before": result.before, "after": result.after, "statistics": statistics})
    elif output:
        errors = {
            "error against R": f"{result.before.per_residue:.3f} -> {result.after.per_residue:.3f}",
            "error against S": f"{result.before.per_separation:.3f} -> {result.after.per_separation:.3f}",
        }
        print_fields(summary | errors | {"statistics": str(statistics)})
    else:
        click.echo(contact_map_text(result.map, format, remarks), nl=False)


@command.command()
@click.argument("file", type=PATH)
@click.argument("structure", type=PATH)
@click.option("--chain", help="Default: the chain that fits the sequence best.")
@_sequence_option
@_map_definition_option
@plot_option
@json_option
@allow_small_option
@click.pass_obj
def evaluate(
    target: Target,
    file: Path,
    structure: Path,
    plot: Path | None,
    as_json: bool,
    allow_small: bool,
    **choices: Any,
) -> None:
    """Report a map's precision against a structure, by separation band."""
    from kb.tasks.contacts_maps import contact_laws, evaluate_contacts, rebalance_contacts

    result = evaluate_contacts(file, structure, **choices | {"sequence": _sequence(choices["sequence"])})
    placement = result.placement
    if placement.by != "alignment":
        warn(f"{file} has no sequence, so residues were matched by {placement.by}; --sequence is safer")
    elif placement.identity < 0.9:
        warn(f"chain {placement.chain} is only {placement.identity:.0%} identical to the map's sequence")
    if plot:
        from kb.plots import contacts, save_figure

        knowledge = target.open(allow_small=allow_small)
        laws = contact_laws(knowledge, definition=result.map.definition).laws
        corrected = rebalance_contacts(result.map, knowledge).map
        save_figure(contacts.plot_comparison(result.map, corrected, laws, result.distances), plot)
    summary = {
        "length": len(result.map),
        "chain": placement.chain,
        "mapped": int((placement.residues >= 0).sum()),
        "mapped_by": placement.by,
        "identity": placement.identity,
        "definition": result.map.definition,
    }
    if as_json:
        print_json(summary | {"precision": result.precision})
        return
    print_fields(summary)
    click.echo()
    rows = [(band, *asdict(precision).values()) for band, precision in result.precision.items()]
    print_table(["band", "top L/5", "top L/2", "top L", "pairs", "contacts"], rows)


@command.command()
@_definition_option
@plot_option
@json_option
@click.pass_obj
def laws(target: Target, definition: str, plot: Path | None, as_json: bool) -> None:
    """Fit the total (P), per-residue (R) and separation (S) laws of contacts."""
    from kb.statistics.contact_laws import PAPER_LAWS
    from kb.tasks.contacts_maps import contact_laws

    result = contact_laws(target.open(), definition=definition)
    if plot:
        from kb.plots import contacts, save_figure

        save_figure(contacts.plot_laws(result.laws, result.chains), plot)
    if as_json:
        context = {"definition": definition, "paper": PAPER_LAWS, "statistics": result.statistics}
        print_json(asdict(result.laws) | context)
        return
    formulas = zip("PRS", result.laws.formulas(), PAPER_LAWS.formulas(), strict=True)
    print_table(["law", f"fitted ({definition})", "paper (centroid)"], formulas)
    print_fields({"statistics": str(result.statistics)})


@command.command()
@_definition_option
@plot_option
@json_option
@click.pass_obj
def potential(target: Target, definition: str, plot: Path | None, as_json: bool) -> None:
    """Print the 20 x 20 contact energies, in kcal/mol."""
    from kb.structure.chemistry import AMINO_ACIDS
    from kb.tasks.contacts_maps import contact_potential

    result = contact_potential(target.open(), definition=definition)
    if plot:
        from kb.plots import contacts, save_figure

        save_figure(contacts.plot_potential(result.energies), plot)
    if as_json:
        print_json({"residues": AMINO_ACIDS} | asdict(result))
        return
    rows = [(name, *row) for name, row in zip(AMINO_ACIDS, result.energies.tolist(), strict=True)]
    print_table(["residue", *AMINO_ACIDS], rows)
    click.echo(f"statistics  {result.statistics}", err=True)


@command.command()
@click.argument("families", type=PATH)
@click.option("--output", "-o", type=PATH, required=True, help="The model, an .npz file.")
@click.option("--exclude", type=PATH, help="A file of PDB ids to keep out of the priors.")
@click.option("--folds", type=click.IntRange(min=2), default=5, help="Networks, each without one fold.")
@click.option("--steps", type=click.IntRange(min=1), default=6000, help="Gradient steps for each network.")
@seed_option
@jobs_option
@scheduler_option
@json_option
@allow_small_option
@click.pass_obj
def train(
    target: Target,
    families: Path,
    output: Path,
    exclude: Path | None,
    as_json: bool,
    allow_small: bool,
    **choices: Any,
) -> None:
    """Train the default method's model on a folder of families and the database's chains."""
    from kb.files import read_text
    from kb.formats.contact_models import write_contact_model
    from kb.tasks.contacts_training import train_contact_model

    excluded = re.findall(r"\w+", read_text(exclude)) if exclude else []
    knowledge = target.open(allow_small=allow_small)
    with progress_bar("Networks") as progress:
        result = train_contact_model(families, knowledge, exclude=excluded, progress=progress, **choices)
    write_contact_model(result.model, output)
    summary = {name: getattr(result, name) for name in ("families", "chains", "top_l", "top_l5")}
    if as_json:
        print_json(summary | {"statistics": knowledge.status()})
    else:
        print_fields(summary | {"statistics": str(knowledge.status())})
