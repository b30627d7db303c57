"""`kb predict`"""

from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from kb.cli._options import (
    PATH,
    Target,
    allow_small_option,
    jobs_option,
    json_option,
    plot_option,
    scheduler_option,
    seed_option,
)
from kb.cli._output import plain, print_fields, print_json, print_table, progress_bar, warn

_TRAINING_OPTIONS = ("index", "exclude", "networks", "epochs", "validated", "seed", "allow_small")


@click.command()
@click.argument("fasta", type=PATH, required=False)
@click.option("--sequence", metavar="SEQ", help="One sequence, instead of a file.")
@click.option("--alignment", type=PATH, help="An alignment of homologues, which improves the prediction.")
@click.option("--query", metavar="ID", help="The alignment's row to predict for. Default: the first.")
@click.option("--output", "-o", type=PATH, help="Write a .tsv table, or a PSIPRED .ss2 file.")
@click.option("--distances", type=PATH, help="Write the approximate distance matrix: .tsv, .csv or .npy.")
@click.option("--weights", type=PATH, help="A model from --train, instead of the bundled one.")
@json_option
@plot_option
@click.option(
    "--train", type=PATH, help="Do not predict: train on the stored chains and write this .npz file."
)
@click.option("--index", type=PATH, help="Training: a table of pdb_id, chain and cath, to measure accuracy.")
@click.option("--exclude", type=PATH, help="Training: a list of PDB ids to leave out.")
@click.option("--networks", type=click.IntRange(min=1), default=3, help="Training: networks to average.")
@click.option("--epochs", type=click.IntRange(min=1), default=30, help="Training: passes over the chains.")
@click.option("--validated", type=PATH, help="Training: also write the model on which accuracy was measured.")
@seed_option
@jobs_option
@scheduler_option
@allow_small_option
@click.pass_context
def command(ctx: click.Context, train: Path | None, as_json: bool, jobs: int | None, **options: Any) -> None:
    """Predict B-factors, r^2, the first principal component and secondary structure from sequence."""
    training = {name: options.pop(name) for name in _TRAINING_OPTIONS}
    for name in options if train else training:
        if ctx.get_parameter_source(name) == ParameterSource.COMMANDLINE:
            shown = "FASTA" if name == "fasta" else f"--{name.replace('_', '-')}"
            raise click.UsageError(f"{shown} {'cannot be used with' if train else 'needs'} --train.")
    if train:
        _train(ctx.obj, train, as_json, jobs=jobs, **training)
    else:
        _predict(as_json, **options)


def _predict(
    as_json: bool,
    fasta: Path | None,
    output: Path | None,
    distances: Path | None,
    plot: Path | None,
    **inputs: Any,
) -> None:
    given = (fasta is not None) + (inputs["sequence"] is not None)
    if given > 1 or not (given or inputs["alignment"]):
        raise click.UsageError("Give either a FASTA file or --sequence (or only --alignment).")
    from kb.errors import InputError
    from kb.formats.matrices import write_matrix
    from kb.tasks.predict import COLUMNS, predict, prediction_rows, write_predictions

    predictions = predict(fasta, **inputs)
    if (distances or plot) and len(predictions) > 1:
        raise InputError(f"--distances and --plot need one sequence, but {fasta} has {len(predictions)}")
    for prediction in predictions:
        for warning in prediction.warnings:
            warn(warning)
    if output:
        write_predictions(output, predictions)
    if distances:
        write_matrix(distances, predictions[0].distances())
        if error := predictions[0].distance_error:
            click.echo(f"The distances have an expected RMS error of {error:.1f} A.", err=True)
    if plot:
        from kb.plots import save_figure
        from kb.plots.analysis import prediction_figure

        save_figure(prediction_figure(predictions[0]), plot)
    if as_json:
        from kb.tasks.analyze import reported

        print_json([reported(prediction) for prediction in predictions])
    elif not output:
        print_table(COLUMNS, (row for prediction in predictions for row in prediction_rows(prediction)))


def _train(
    target: Target, output: Path, as_json: bool, validated: Path | None, allow_small: bool, **settings: Any
) -> None:
    from kb.tasks.predict_training import train_predictor

    if validated and not settings["index"]:
        raise click.UsageError("--validated needs --index.")
    if any(path and path.suffix != ".npz" for path in (output, validated)):
        raise click.UsageError("Weights are written to a .npz file.")
    with progress_bar("Training") as progress:
        training = train_predictor(target.open(allow_small=allow_small), progress=progress, **settings)
    training.predictor.save(output)
    if validated and training.validated:
        training.validated.save(validated)
    accuracy = plain(training.predictor.accuracy) or {}
    if as_json:
        print_json({"training": training.predictor.training, "accuracy": accuracy or None})
    else:
        print_fields(
            training.predictor.training | {f"held-out {name}": value for name, value in accuracy.items()}
        )
