"""A validation report as tables, which the terminal and the HTML page both show."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from kb.cli._output import print_table

if TYPE_CHECKING:
    from kb.refine.validation_ensemble import Mean
    from kb.refine.validation_ramachandran import RamachandranMaps
    from kb.tasks.validate import Validation

_WORST = 10


class Table(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]


def print_validation(report: "Validation", *, full: bool = False) -> None:
    """The summary and the worst of each list, or with `full` every row."""
    for number, (title, header, rows) in enumerate([*_summaries(report), *_lists(report)]):
        shown = rows if full or title in _ALWAYS_WHOLE else rows[:_WORST]
        cut = f" ({len(shown)} of {len(rows)})" if len(shown) < len(rows) else ""
        click.echo("\n" * (number > 0) + title + cut)
        print_table(header, shown)
    if full:
        title, header, rows = _residues(report)
        click.echo(f"\n{title}")
        print_table(header, rows)
    if report.statistics:
        click.echo(f"\nStatistics: {report.statistics}")


def write_validation_page(
    path: Path, report: "Validation", maps: "RamachandranMaps | None", *, title: str
) -> None:
    from kb.plots.page import write_page
    from kb.plots.validation import validation_figures

    notes = [f"Statistics: {report.statistics}"] if report.statistics else []
    notes += [f"Warning: {warning}" for warning in report.warnings]
    figures = validation_figures(report, maps)
    write_page(path, title, notes, list(_summaries(report)), figures, [*_lists(report), _residues(report)])


_ALWAYS_WHOLE = ("Summary", "Restraint files", "Energy (kcal/mol)")


def _text(value: "Mean | None", models: int, digits: int = 2, scale: float = 1.0) -> str:
    if value is None:
        return "-"
    return f"{scale * value.mean:.{digits}f}" + (f" +- {scale * value.sd:.{digits}f}" if models > 1 else "")


def _summaries(report: "Validation") -> Iterator[Table]:
    yield Table("Summary", ["measure", "value"], list(_measures(report)))
    if report.restraints.files:
        rows = [
            (
                *(file.file, file.format, file.dialect, file.distance, file.dihedral, file.unmatched),
                ", ".join(
                    dict.fromkeys(f"{place.chain or '-'}:{place.offset:+d}" for place in file.numbering)
                ),
                ", ".join(f"{count:,} {kind}" for kind, count in file.unused.items()) or None,
            )
            for file in report.restraints.files
        ]
        header = ["file", "format", "atom names", "distance", "dihedral", "unmatched", "offset", "not used"]
        yield Table("Restraint files", header, rows)
    terms = [(name, value.mean, value.sd) for name, value in report.energy.items()]
    yield Table("Energy (kcal/mol)", ["term", "mean", "sd"], terms)


def _measures(report: "Validation") -> Iterator[tuple[str, str]]:
    def text(value: "Mean | None", digits: int = 2, scale: float = 1.0) -> str:
        return _text(value, report.models, digits, scale)

    yield "Models", str(report.models)
    yield "Residues", f"{report.residues}" + f" ({report.ordered_residues} ordered)" * (report.models > 1)
    counts = report.restraints
    if counts.files:
        kinds = ", ".join(f"{count} {kind}" for kind, count in counts.kinds.items())
        yield "Distance restraints", f"{counts.distance}" + (f" ({kinds})" if kinds else "")
        yield "Dihedral restraints", str(counts.dihedral)
        yield "Unmatched restraints", str(counts.unmatched)
    parts = ("Distance", "A", report.distance_violations), ("Dihedral", "deg", report.dihedral_violations)
    for name, unit, violations in parts:
        if violations:
            for limit, count in violations.over.items():
                yield f"{name} violations over {limit} {unit}", text(count, 1)
            yield f"{name} violation, RMS ({unit})", text(violations.rms, 3)
            yield f"{name} violation, largest ({unit})", f"{violations.largest:.2f}"
    if report.acceptance_rate is not None:
        yield "Accepted models (none over 0.5 A or 5 deg)", f"{report.acceptance_rate:.0%}"
    if spread := report.spread:
        yield (
            "RMSD to the mean, backbone (A)",
            f"{text(spread.backbone)}; ordered {text(spread.ordered_backbone)}",
        )
        yield (
            "RMSD to the mean, heavy atoms (A)",
            f"{text(spread.heavy)}; ordered {text(spread.ordered_heavy)}",
        )
    if match := report.reference:
        yield "Residues in common with the reference", str(match.residues)
        yield "RMSD to the reference, CA (A)", f"{text(match.rmsd)}; ordered {text(match.ordered_rmsd)}"
        yield "RMSD to the reference, ordered backbone (A)", text(match.ordered_backbone_rmsd)
        yield "RMSD to the reference, ordered heavy atoms (A)", text(match.ordered_heavy_rmsd)
        scores = {
            "TM-score": match.tm_score,
            "GDT-TS": match.gdt_ts,
            "GDT-HA": match.gdt_ha,
            "lDDT": match.lddt,
        }
        yield from ((name, text(score, 3)) for name, score in scores.items())
    if plot := report.ramachandran:
        for name, shares in [("all", plot.all), ("ordered", plot.ordered)][: 1 + (report.models > 1)]:
            yield f"Ramachandran, {name} residues", ", ".join(f"{v:.1%} {kind}" for kind, v in shares.items())
    yield "Clashes per 1,000 atoms", text(report.clashes.per_1000_atoms, 1)
    if bounds := report.bounds:
        yield (
            "Distances outside the database's bounds (%)",
            f"{text(bounds.share_outside, 1, 100)} of {bounds.distances}",
        )
    geometry = report.geometry
    yield "RMS deviation of bonds (A)", text(geometry.bonds, 4)
    yield "RMS deviation of angles (deg)", text(geometry.angles)
    yield "RMS deviation of impropers (deg)", text(geometry.impropers)
    if geometry.disulfides:
        yield "Disulfides", ", ".join(geometry.disulfides)
    if geometry.cis_peptides:
        yield "Cis peptides before", ", ".join(geometry.cis_peptides)


def _lists(report: "Validation") -> Iterator[Table]:
    tables = [_models(report)]
    parts = ("distance", "A", report.distance_violations), ("dihedral", "deg", report.dihedral_violations)
    for name, unit, violations in parts:
        header = ["source", "atoms", "lower", "upper", "value", "mean violation", "largest", "models"]
        rows = [tuple(vars(entry).values()) for entry in violations.violated] if violations else []
        tables.append(Table(f"Violated {name} restraints ({unit})", header, rows))
    unmatched = [(entry.source, entry.reason) for entry in report.restraints.unmatched_restraints]
    tables.append(Table("Unmatched restraints", ["source", "reason"], unmatched))
    clashes = [(clash.atoms, clash.overlap, clash.models) for clash in report.clashes.pairs]
    tables.append(Table("Clashes (A)", ["atoms", "largest overlap", "models"], clashes))
    if report.bounds:
        worst = sorted((r for r in report.per_residue if r.outside_bounds), key=lambda r: -r.outside_bounds)
        rows = [(_name(residue), residue.outside_bounds, residue.bounds) for residue in worst]
        tables.append(
            Table("Residues with distances outside the database's bounds", ["residue", "outside", "of"], rows)
        )
        rows = [tuple(vars(entry).values()) for entry in report.bounds.persistent]
        header = ["atoms", "lower", "upper", "value", "models"]
        tables.append(Table("Distances outside the database's bounds (A)", header, rows))
    return (table for table in tables if table.rows)


def _name(residue: Any) -> str:
    return f"{residue.chain}{':' * bool(residue.chain)}{residue.name} {residue.number}{residue.insertion}"


def _without_empty_columns(title: str, rows: list[dict[str, Any]]) -> Table:
    header = [
        name for name in rows[0] if any(row[name] is not None and row[name] == row[name] for row in rows)
    ]
    return Table(title, header, [[row[name] for name in header] for row in rows])


def _models(report: "Validation") -> Table:
    rows = [
        {
            "model": model.model,
            "energy": model.energy,
            "accepted": None if model.accepted is None else "yes" if model.accepted else "no",
            "over 0.5 A": model.distance_violations,
            "over 5 deg": model.dihedral_violations,
            "favoured": model.favoured,
            "clashes": model.clashes,
            "CA RMSD": model.reference and model.reference.rmsd,
            "GDT-HA": model.reference and model.reference.gdt_ha,
            "lDDT": model.reference and model.reference.lddt,
        }
        for model in report.per_model
    ]
    return _without_empty_columns("Models", rows)


def _residues(report: "Validation") -> Table:
    ensemble, restrained = report.models > 1, report.restraints.distance > 0
    rows = [
        {
            "residue": _name(residue),
            "ordered": ("yes" if residue.ordered else "no") if ensemble else None,
            "RMSF": residue.rmsf if ensemble else None,
            "to reference": residue.reference_distance,
            "restraints": residue.restraints if restrained else None,
            "over 0.5 A": residue.violations,
            "outside bounds": residue.outside_bounds,
            "clashes": residue.clashes,
            "favoured": residue.favoured,
        }
        for residue in report.per_residue
    ]
    return _without_empty_columns("Residues (counts are means over the models)", rows)
