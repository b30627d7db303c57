"""`kb analyze`"""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from kb.cli._options import (
    PATH,
    POSITIVE,
    Number,
    Target,
    jobs_option,
    json_option,
    plot_option,
    scheduler_option,
)
from kb.cli._output import print_fields, print_json, print_table, progress_bar, warn

if TYPE_CHECKING:
    from kb.analysis.spectrum import DistanceErrors
    from kb.tasks.analyze import NetworkResult
    from kb.tasks.analyze_pca import PcaResult

_KINDS = (
    "distance",
    "squared",
    "contact",
    "contact-laplacian",
    "squared-laplacian",
    "contact-laplacian-inverse",
    "squared-laplacian-inverse",
)


def _mode_count(ctx: click.Context, param: click.Parameter, text: str) -> int | None:
    return None if text.lower() == "all" else click.IntRange(min=1)(text, param, ctx)


def _chain_names(ctx: click.Context, param: click.Parameter, texts: tuple[str, ...]) -> list[str]:
    return [name.strip() for text in texts for name in text.split(",")]


files_argument = click.argument("files", metavar="FILE...", type=PATH, nargs=-1, required=True)
chain_option = click.option(
    "--chain", "chains", metavar="A,B", multiple=True, callback=_chain_names, help="Default: all chains."
)


def mode_options(function: Callable[..., None]) -> Callable[..., None]:
    """For the commands that give modes."""
    options = [
        click.option("--modes", default="20", metavar="N|all", callback=_mode_count, help="How many."),
        click.option(
            "--output",
            "-o",
            "outputs",
            type=PATH,
            multiple=True,
            help="Write the modes as .nmd, or animate one as the models of a .pdb or .cif file. Repeatable.",
        ),
        click.option("--animate", type=click.IntRange(min=1), default=1, help="The mode to animate."),
        click.option("--amplitude", type=POSITIVE, default=2.0, help="The animation's widest RMSD, in A."),
        click.option("--correlations", type=PATH, help="Write the cross-correlations: .tsv, .csv or .npy."),
        click.option("--vectors", is_flag=True, help="Put the modes' vectors in the JSON."),
        *(chain_option, json_option, plot_option),
    ]
    for option in reversed(options):
        function = option(function)
    return function


@click.group()
def command() -> None:
    """Distance matrices, profiles, elastic networks and principal components."""


def _one_file_for(files: Sequence[Path], *outputs: object) -> None:
    if len(files) > 1 and any(outputs):
        raise click.UsageError("Output files and plots need a single FILE.")


def _draw(name: str, result: Any, path: Path | None) -> None:
    if path:
        from kb.plots import analysis, save_figure

        save_figure(getattr(analysis, f"{name}_figure")(result), path)


def _report(
    results: Sequence[Any], as_json: bool, show: Callable[[Any], None], *, vectors: bool = False
) -> None:
    """JSON is an object for one file, and a list of them for several."""
    from kb.tasks.analyze import reported

    for result in results:
        for warning in getattr(result, "warnings", ()):
            warn(warning)
    if as_json:
        objects = [reported(one) | ({"vectors": one.modes.vectors} if vectors else {}) for one in results]
        print_json(objects if len(objects) > 1 else objects[0])
        return
    for index, result in enumerate(results):
        if index:
            click.echo()
        show(result)


def _table(header: Sequence[str], *columns: Any) -> None:
    click.echo()
    print_table(header, zip(*columns, strict=True))


@command.command()
@files_argument
@click.option("--kind", type=click.Choice(_KINDS), default="distance", help="Inverses are pseudoinverses.")
@click.option("--by", type=click.Choice(["ca", "side-chain", "heavy"]), default="ca", help="Measure between.")
@click.option("--cutoff", type=POSITIVE, help="For contacts. Default: 7.3, 6.5 or 4.5 A, following --by.")
@click.option("--output", "-o", type=PATH, help="Write a .tsv, .csv or .npy file instead of printing.")
@chain_option
@json_option
@plot_option
def matrix(files: list[Path], output: Path | None, as_json: bool, plot: Path | None, **options: Any) -> None:
    """A residue-by-residue matrix."""
    from kb.formats.matrices import matrix_lines, write_matrix
    from kb.tasks.analyze import analyze_matrix

    _one_file_for(files, output, plot)
    results = [analyze_matrix(file, **options) for file in files]
    if output:
        write_matrix(output, results[0].matrix)
    _draw("matrix", results[0], plot)
    if as_json or not (output or plot):
        _report(results, as_json, lambda result: sys.stdout.writelines(matrix_lines(result.matrix)))


@command.command()
@files_argument
@click.option("--squared", is_flag=True, help="A matrix FILE holds squared distances.")
@click.option(
    "--terms", type=click.IntRange(1, 5), default=5, help="Eigen-terms in the matrix that -o writes."
)
@click.option(
    "--output",
    "-o",
    type=PATH,
    help="Write the coordinates (.pdb, .cif) or the reconstructed distances (.tsv, .csv, .npy).",
)
@chain_option
@json_option
@plot_option
def spectrum(
    files: list[Path], terms: int, output: Path | None, as_json: bool, plot: Path | None, **options: Any
) -> None:
    """The five eigen-terms of the squared distances. FILE is a structure or a distance matrix."""
    from kb.tasks.analyze import analyze_spectrum, write_reconstruction

    def show(result: Any) -> None:
        print_fields({"file": result.file, "residues": len(result.residues)} | _errors(result))
        numbers = range(1, len(result.eigenvalues) + 1)
        _table(["term", "eigenvalue", "distance error"], numbers, result.eigenvalues, result.errors.by_terms)

    _one_file_for(files, output, plot)
    results = [analyze_spectrum(file, **options) for file in files]
    if output:
        write_reconstruction(output, results[0], terms=terms)
    _draw("spectrum", results[0], plot)
    _report(results, as_json, show)


def _errors(result: Any) -> dict[str, float]:
    errors: DistanceErrors = result.errors
    return {
        "dominant eigenvector against r2": result.r2_correlation,
        "distance error from r2": errors.from_r2,
        "distance error from r2 and pc1": errors.from_r2_and_pc1,
    }


@command.command()
@click.argument("files", metavar="[FILE]...", type=PATH, nargs=-1)
@click.option("--cutoff", type=POSITIVE, default=7.3, help="For contacts and the Gaussian network, in A.")
@click.option("--unbroken", is_flag=True, help="Without FILE: only chains that have no gap.")
@chain_option
@jobs_option
@scheduler_option
@json_option
@plot_option
@click.pass_obj
def profiles(
    target: Target,
    files: list[Path],
    cutoff: float,
    unbroken: bool,
    chains: list[str],
    jobs: int | None,
    as_json: bool,
    plot: Path | None,
) -> None:
    """Per-residue profiles and their correlations. Without FILE: mean correlations over the stored set."""
    from kb.tasks.analyze_profiles import analyze_profiles, survey_profiles

    if unbroken if files else chains:
        raise click.UsageError("--unbroken is for the stored set, and --chain for a FILE.")
    _one_file_for(files, plot)
    if files:
        results = [analyze_profiles(file, cutoff=cutoff, chains=chains) for file in files]
        _draw("profiles", results[0], plot)
        _report(results, as_json, _show_profiles)
        return
    with progress_bar("Chains") as progress:
        survey = survey_profiles(
            target.open(), cutoff=cutoff, unbroken=unbroken, jobs=jobs, progress=progress
        )
    _draw("survey", survey, plot)
    _report([survey], as_json, _show_survey)


def _show_profiles(result: Any) -> None:
    print_fields({"file": result.file, "cutoff": result.cutoff})
    _table(["residue", *result.profiles], result.residues, *result.profiles.values())
    _show_correlations(result.correlations)


def _show_survey(survey: Any) -> None:
    terms = {
        f"distance error from {n} terms": error for n, error in enumerate(survey.errors.by_terms, start=1)
    }
    print_fields({"statistics": str(survey.statistics), "chains": survey.chains} | _errors(survey) | terms)
    _show_correlations(survey.correlations)


def _show_correlations(table: dict[str, dict[str, float]]) -> None:
    numbers = [str(number) for number in range(1, len(table) + 1)]
    _table(["", "correlation", *numbers], numbers, table, *(row.values() for row in table.values()))


@command.command()
@files_argument
@click.option("--cutoff", type=POSITIVE, default=10.0, help="The longest spring, in A.")
@mode_options
def gnm(**options: Any) -> None:
    """Modes and fluctuations of the Gaussian network model."""
    from kb.tasks.analyze import analyze_gnm

    _networks(analyze_gnm, **options)


@command.command()
@files_argument
@click.option("--cutoff", type=POSITIVE, default=15.0, help="The longest spring, in A.")
@mode_options
def anm(**options: Any) -> None:
    """Modes and fluctuations of the anisotropic network model."""
    from kb.tasks.analyze import analyze_anm

    _networks(analyze_anm, **options)


def _networks(
    analyze: Callable[..., "NetworkResult"],
    files: list[Path],
    modes: int | None,
    cutoff: float,
    chains: list[str],
    **outputs: Any,
) -> None:
    _one_file_for(files, outputs["outputs"], outputs["correlations"], outputs["plot"])
    _check_names(outputs)
    results = [analyze(file, modes=modes, cutoff=cutoff, chains=chains) for file in files]
    _deliver(results, "network", _show_network, **outputs)


def _check_names(options: dict[str, Any]) -> None:
    """A wrong extension is better found before the work than after it."""
    from kb.formats.matrices import check_matrix_name
    from kb.tasks.analyze import check_modes_name

    for path in options["outputs"]:
        check_modes_name(path)
    if options["correlations"]:
        check_matrix_name(options["correlations"])


def _deliver(
    results: Sequence["NetworkResult | PcaResult"],
    figure: str,
    show: Callable[[Any], None],
    *,
    outputs: list[Path],
    animate: int,
    amplitude: float,
    correlations: Path | None,
    vectors: bool,
    as_json: bool,
    plot: Path | None,
) -> None:
    from kb.formats.matrices import write_matrix
    from kb.tasks.analyze import write_modes

    for path in outputs:
        write_modes(path, results[0].trace, results[0].modes, mode=animate, rmsd=amplitude)
    if correlations:
        write_matrix(correlations, results[0].modes.cross_correlations())
    _draw(figure, results[0], plot)
    _report(results, as_json, show, vectors=vectors)


def _show_network(result: "NetworkResult") -> None:
    print_fields(
        {
            "file": result.file,
            "network": f"{result.model}, {len(result.residues):,} residues, cutoff {result.cutoff:g} A",
            "springs": result.springs,
            "pieces": len(result.pieces),
            "zero modes": result.zero_modes,
            "correlation with B-factors": result.b_factor_correlation,
        }
    )
    values = [f"{value:.6g}" for value in result.eigenvalues]
    _table(["mode", "eigenvalue", "collectivity"], range(1, len(values) + 1), values, result.collectivity)


@command.command()
@files_argument
@click.option(
    "--reference", "--topology", type=PATH, help="The structure to match to, or a trajectory's atoms."
)
@click.option("--cutoff", type=POSITIVE, default=15.0, help="Of the network that is compared, in A.")
@click.option(
    "--occupancy", type=Number(0, 1), default=0.9, help="Use residues that this share of models has."
)
@click.option("--chains-as-named", is_flag=True, help="Pair chains by name, not by the best fit.")
@jobs_option
@scheduler_option
@mode_options
def pca(files: list[Path], **options: Any) -> None:
    """Principal components of structures, NMR models or DCD and XTC trajectories, against ANM modes."""
    from kb.tasks.analyze_pca import analyze_pca

    _check_names(options)
    names = ("reference", "modes", "cutoff", "chains", "occupancy", "chains_as_named", "jobs")
    with progress_bar("Reading") as progress:
        result = analyze_pca(files, progress=progress, **{name: options.pop(name) for name in names})
    for skipped in result.skipped:
        warn(f"skipped {skipped.file}: {skipped.reason}")
    _deliver([result], "pca", _show_pca, **options)


def _show_pca(result: "PcaResult") -> None:
    print_fields(
        {
            "reference": result.reference,
            "conformers": len(result.conformers),
            "residues": len(result.residues),
            "total variance": result.total_variance,
            "network built on": result.anm_conformer,
        }
    )
    singles = result.overlaps.T[:3]
    counts = sorted({min(count, result.overlaps.shape[1]) for count in (3, 6, 20)})
    header = [*(f"mode {n + 1}" for n in range(len(singles))), *(f"{count} modes" for count in counts)]
    _table(
        ["PC", "variance", "explained", *header],
        *(range(1, len(result.variances) + 1), result.variances, result.explained),
        *(*singles, *(result.cumulative_overlaps[:, count - 1] for count in counts)),
    )
