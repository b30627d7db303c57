"""Comparative models and decoys made from the `chains` set, for fitting and tuning.

A target's sequence is built on the backbone of another chain: a relative from its CATH superfamily, aligned
by TMalign, or a stranger. Parts without a template fold freely, with roughly the right secondary structure.
"""

import csv
import pickle
import subprocess
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from common import data_folder

from kb.formats.coordinate_writer import write_models
from kb.formats.coordinates import read_structure
from kb.refine.annealer import Stage, anneal
from kb.refine.force_field import Statistics
from kb.refine.model_non_local import non_local_term
from kb.refine.system import System
from kb.refine.torsion_terms import TorsionWells
from kb.refine.wells import Tether
from kb.statistics.environment_tables import SHAPES
from kb.statistics.hydrogen_bonds import hydrogen_bond_profiles
from kb.statistics.non_local import atom_distances
from kb.statistics.tallies import TALLIES
from kb.statistics.torsions import torsion_atoms, torsion_potentials
from kb.structure.atoms import Structure
from kb.structure.chain import protein_chains
from kb.structure.chemistry import CA, CB, OTHER, sequence_of
from kb.structure.geometry import dihedral
from kb.structure.restraints import DihedralRestraints
from kb.structure.superposition import best_fit
from kb.structure.topology import build_topology

LENGTHS = range(60, 181)
_RELATIVES = 4
_LOOP_TORSIONS = [(-65, 140), (-65, 140), (-120, 135), (-65, -30), (-65, -30), (-90, 0), (60, 35)]
_COVALENT = {"bonds": 300.0, "angles": 80.0, "impropers": 60.0, "peptides": 25.0}


@dataclass(frozen=True)
class Template:
    file: str
    pairs: np.ndarray
    """Aligned residues of the target and the template."""
    tm_score: float


def read_chain(file):
    structure = read_structure(data_folder("chains") / file)
    structure = structure.take_residues(structure.in_peptide & (structure.types != OTHER))
    return structure.take_atoms(structure.element != "H")


def targets_with_relatives(excluded_file):
    """{file: templates, best first} for unbroken chains, at most two from a superfamily.

    The file lists the ids of entries that are to be neither targets nor templates.
    """
    excluded = set(Path(excluded_file).read_text().upper().split())
    families = defaultdict(list)
    with (data_folder("chains") / "index.tsv").open() as file:
        for row in csv.DictReader(file, delimiter="\t"):
            if row["pdb_id"].upper() not in excluded:
                families[row["cath"] or row["sccs"]].append(row)
    del families[""]
    found = {}
    for rows in families.values():
        whole = [row for row in rows if row["n_breaks"] == "0" and int(row["n_residues"]) in LENGTHS]
        for target in whole[:2]:
            size = int(target["n_residues"])
            others = [row for row in rows if row is not target and 0.85 < int(row["n_residues"]) / size < 1.5]
            templates = [_aligned(target["file"], row["file"]) for row in others[:_RELATIVES]]
            if templates:
                found[target["file"]] = sorted(templates, key=lambda template: -template.tm_score)
    return found


def split_targets(relatives):
    """The files on which refinement is tuned, and those whose decoys the score is fitted on."""
    files = sorted(relatives)
    cases = [file for file in files if relatives[file][0].tm_score > 0.8][::2][:48]
    return cases, [file for file in files if relatives[file][0].tm_score > 0.65 and file not in cases][::2][
        :60
    ]


def tallies_without(knowledge, relatives, targets):
    """A `tally` function whose non-local tables have not seen the targets or their best templates."""
    tables = {name: knowledge.tally(name).copy() for name in SHAPES}
    for file in {*targets, *(relatives[target][0].file for target in targets)}:
        for chain in protein_chains(read_chain(file)).values():
            for name, table in tables.items():
                TALLIES[name].add_to(table, chain, -1)
    tables = {name: np.maximum(table, 0) for name, table in tables.items()}
    return lambda name: tables[name] if name in tables else knowledge.tally(name)


def cached(folder, name, make):
    """What `make` returns, kept in `folder` if there is one."""
    if folder is None:
        return make()
    path = Path(folder) / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps(make()))
    return pickle.loads(path.read_bytes())


def _aligned(target, template):
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder) / name for name in ("target.pdb", "template.pdb")]
        for path, file in zip(paths, (target, template), strict=True):
            chain = read_chain(file)
            chain = chain.take_atoms(chain.slots[:, CA])
            chain.residue_name[:] = "ALA"  # TMalign skips the HETATM records of selenomethionine
            write_models(path, [chain])
        lines = subprocess.run(
            ["TMalign", *paths], check=True, capture_output=True, text=True
        ).stdout.splitlines()
    score = float(next(line for line in lines if line.startswith("TM-score=")).split()[1])
    start = next(n for n, line in enumerate(lines) if line.startswith('(":"'))
    present = np.array([list(lines[start + 1]), list(lines[start + 3])]) != "-"
    return Template(template, (present.cumsum(axis=1) - 1).T[present.all(axis=0)], score)


def _torsions(structure):
    atoms = torsion_atoms(structure.slots, structure.types, structure.linked)
    with np.errstate(invalid="ignore"):
        angles = dihedral(*structure.xyz[np.moveaxis(atoms, -1, 0)])
    return atoms, np.where((atoms >= 0).all(axis=-1), angles, np.nan)


def _local_statistics(tally):
    return Statistics(
        torsions=torsion_potentials(tally("torsion_pairs")),
        hydrogen_bonds=hydrogen_bond_profiles(tally("hydrogen_bonds")),
    )


class Modeller:
    """Builds models of one chain. Each gets its own force field, as if from another program."""

    def __init__(self, native, tally):
        self.native = native
        topology = build_topology(Structure.from_sequences({"A": sequence_of(native.types)}))
        self.system, self.structure = System(topology, _local_statistics(tally)), topology.structure
        self.non_local = non_local_term(topology, atom_distances(tally("atom_distances")))

    def build(self, template, pairs, random, *, hold=1.0, collapse=0.01, side_chains=True):
        """A model whose residues `pairs[:, 0]` follow `pairs[:, 1]` of the template structure."""
        own, theirs = pairs[(template.slots[pairs[:, 1], :3] >= 0).all(axis=1)].T
        structure, system = self.structure, self.system
        same = (structure.types[own] == template.types[theirs])[:, None] & side_chains
        places = template.positions(slice(None))[theirs]
        copied = (structure.slots[own] >= 0) & np.isfinite(places[..., 0]) & (same | (np.arange(14) <= CB))
        atoms, places = structure.slots[own][copied], places[copied]
        angles = self._predicted_torsions(random)
        angles[own] = np.where(same | (np.arange(6) < 2), _torsions(template)[1][theirs], np.nan)
        torsions = _torsions(structure)[0]
        known = np.isfinite(angles) & (torsions >= 0).all(axis=-1)
        alpha = structure.slots[:, CA]
        centre = np.tile(places.mean(axis=0), (len(alpha), 1))
        terms = system.terms | {
            "template": Tether(atoms, places, stiffness=np.where(np.nonzero(copied)[1] <= CB, 1.0, 0.3)),
            "wells": TorsionWells(
                DihedralRestraints(torsions[known], angles[known], np.full(known.sum(), 0.15))
            ),
            "collapse": Tether(alpha, centre, slack=2.2 * len(alpha) ** 0.38, switch=5.0),
            "non-local": self.non_local,
        }
        xyz = self._threaded(torsions, angles, own, template.positions(slice(3))[theirs], random)
        xyz = system.minimise(xyz, 150, _COVALENT | {"template": 0.5, "wells": 10.0}, terms)
        dynamics = system.dynamics(xyz)
        care = random.uniform(0.1, 1.0, 3)
        hot = {"template": 0.1, "wells": 4.0, "peptides": 10.0, "torsions": 0.2, "collapse": collapse}
        warm = hot | {
            "template": 0.5,
            "wells": 8.0,
            "peptides": 25.0,
            "torsions": 0.5,
            "united repulsion": 0.1,
        }
        cool = warm | {
            "template": hold,
            "wells": 3.0,
            "united repulsion": 2.0,
            "torsions": 0.3 + 0.5 * care[0],
        }
        cool |= {"hydrogen bonds": 2 * care[1], "non-local": 0.1 * care[2] ** 2}
        folding = 120 if len(own) > 0.8 * len(alpha) else 1200
        schedule = [Stage(0, 1.5, 1.5, hot), Stage(folding, 1.5, 1.0, hot), Stage(240, 1.5, 0.4, warm)]
        anneal(dynamics, terms, [*schedule, Stage(360, 1.0, 0.25, cool), Stage(120, 0.2, 0.1, cool)], random)
        final = _COVALENT | {name: cool[name] for name in ("template", "torsions", "hydrogen bonds")}
        final["repulsion"] = random.uniform(0.5, 4.0)
        xyz = system.minimise(dynamics.xyz, 50, final, {"template": terms["template"]})
        return structure.moved_to(xyz).take_atoms(structure.element != "H")

    def _threaded(self, torsions, angles, aligned, backbone, random):
        """Each aligned residue put on its template, with the loops between them stretched to fit."""
        structure, tree = self.structure, self.system.tree
        loose = np.isnan(angles[:, :2]).any(axis=1)
        angles = angles.copy()
        angles[loose, :2] = np.radians(_LOOP_TORSIONS)[random.integers(len(_LOOP_TORSIONS), size=loose.sum())]
        known = np.isfinite(angles) & (torsions >= 0).all(axis=-1)
        atoms = torsions[known]
        body = np.maximum(tree.body[atoms[:, 1]], tree.body[atoms[:, 2]])
        hinged = tree.body[atoms[:, 1]] != tree.body[atoms[:, 2]]
        dynamics = self.system.dynamics(structure.xyz)
        dynamics.turn(body[hinged], (angles[known] - dihedral(*structure.xyz[atoms.T]))[hinged])
        rotation, shift = best_fit(dynamics.xyz[structure.slots[aligned, :3]], backbone)
        place = np.interp(structure.residue, aligned, np.arange(len(aligned)))
        before, after = (
            (dynamics.xyz[:, None] @ rotation[anchor] + shift[anchor])[:, 0]
            for anchor in (np.floor(place).astype(int), np.ceil(place).astype(int))
        )
        # A residue moves as a whole, or its atoms would be squeezed together.
        return before + ((after - before) * (place % 1)[:, None])[structure.slots[structure.residue, CA]]

    def _predicted_torsions(self, random):
        """Phi and psi in most helices and strands, as a secondary-structure prediction would give them."""
        (chain,) = protein_chains(self.native).values()
        element = np.cumsum(np.diff(chain.secondary, prepend=0) != 0)
        found = (random.random(element.max() + 1) < 0.85)[element]
        angles = np.full((len(chain), 6), np.nan)
        angles[found & (chain.secondary == ord("H")), :2] = np.radians([-63, -42])
        angles[found & (chain.secondary == ord("E")), :2] = np.radians([-115, 135])
        return angles

    def comparative_model(self, template: Template, random):
        return self.build(read_chain(template.file), template.pairs, random, hold=random.uniform(0.1, 1.0))

    def decoy(self, templates, strangers, random):
        """From nearly right to wholly wrong: a template in full or in part, misaligned, or a stranger's."""
        size, kind = len(self.native.number), random.random()
        chosen = templates[random.integers(len(templates))]
        template, pairs = read_chain(chosen.file), chosen.pairs.copy()
        if kind < 0.15:
            template = read_chain(strangers[random.integers(len(strangers))])
            pairs = np.arange(min(size, len(template.number)))[:, None] + [0, 0]
        elif kind < 0.3:
            template, pairs = self.native, np.arange(size)[:, None] + [0, 0]
        elif kind < 0.5:
            for _ in range(random.integers(1, 5)):
                start = random.integers(len(pairs))
                pairs[start : start + size // 4, 1] += random.integers(-4, 5)
            rising = pairs[:, 1] > np.maximum.accumulate(np.append(-1, pairs[:-1, 1]))
            pairs = pairs[rising & (pairs[:, 1] < len(template.number))]
        if 0.15 <= kind < 0.3 or kind > 0.65:
            length = max(int(random.uniform(0.0, 0.9) * len(pairs)), 4)
            pairs = pairs[random.integers(len(pairs) - length + 1) :][:length]
        collapse = 10 ** random.uniform(-2.3, -0.7)
        return self.build(template, pairs, random, hold=random.uniform(0.05, 1.0), collapse=collapse)

    def near_natives(self, random):
        """The right backbone with new side chains: tightly held, loosely held, and squeezed."""
        pairs = np.arange(len(self.native.number))[:, None] + [0, 0]
        tight, loose = (
            self.build(self.native, pairs, random, hold=hold, side_chains=False) for hold in (1.0, 0.03)
        )
        squeeze = random.uniform(0.05, 0.2) * tight.positions(CA)[tight.residue]
        return [tight, loose, tight.moved_to(tight.xyz - squeeze)]


def comparative_models(relatives, files, tally):
    """For each file, its crystal structure and a model on its best template."""
    pairs = []
    for seed, file in enumerate(files):
        native = read_chain(file)
        model = Modeller(native, tally).comparative_model(relatives[file][0], np.random.default_rng(seed))
        pairs.append((native, model))
    return pairs
