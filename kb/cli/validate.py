"""`kb validate`."""

from pathlib import Path

import click

from kb.cli._options import PATH, POSITIVE, Target, allow_small_option, json_option, plot_option
from kb.cli._output import print_json, warn
from kb.cli._restraints import offset_option, restraints_option
from kb.cli._validation import print_validation, write_validation_page


@click.command()
@click.argument("file", type=PATH)
@restraints_option
@offset_option
@click.option("--reference", type=PATH, help="A structure to compare with: RMSD, TM-score, GDT and lDDT.")
@click.option("-k", type=POSITIVE, default=2.0, help="The database's bounds are its means -+ this many SD.")
@click.option("--all", "full", is_flag=True, help="Print whole lists and every residue, not the ten worst.")
@click.option("--html", type=PATH, help="Write the whole report, with plots, as one self-contained page.")
@plot_option
@json_option
@allow_small_option
@click.pass_obj
def command(
    target: Target,
    file: Path,
    restraint_files: tuple[Path, ...],
    offset: int | dict[str, int] | None,
    reference: Path | None,
    k: float,
    full: bool,
    html: Path | None,
    plot: Path | None,
    as_json: bool,
    allow_small: bool,
) -> None:
    """Report the quality of a structure or an ensemble.

    Energy by term, restraint violations, acceptance rate, spread, Ramachandran statistics, clashes, and the
    distances that fall outside the database's bounds.
    """
    from kb.tasks.validate import ramachandran_maps, validate

    if offset is not None and not restraint_files:
        raise click.UsageError("--offset applies to restraints: give them with -r.")
    knowledge = target.open(allow_small=allow_small)
    report = validate(file, knowledge, restraints=restraint_files, reference=reference, offset=offset, k=k)
    for warning in report.warnings:
        warn(warning)
    if html:
        write_validation_page(html, report, ramachandran_maps(knowledge), title=f"Validation of {file.name}")
    if plot:
        from kb.plots import save_figure
        from kb.plots.validation import overview_figure

        save_figure(overview_figure(report, ramachandran_maps(knowledge)), plot)
    if as_json:
        print_json(report)
    else:
        print_validation(report, full=full)
