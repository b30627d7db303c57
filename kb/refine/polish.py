"""An optional last minimisation in OpenMM's Amber force field with implicit water."""

from typing import Any

import numpy as np

from kb.errors import InputError, KbError
from kb.refine.force_field import WEIGHTS
from kb.refine.system import System
from kb.refine.term import Term
from kb.structure.topology import Topology

_STEPS = 200
_KEPT_TERMS = ("distance restraints", "dihedral restraints", "bounds", "potentials", "torsions")
_KILOJOULES = 4.184


class Amber(Term):
    """amber99sb-ildn with OBC water. It takes the place of our covalent and non-bonded terms."""

    def __init__(self, topology: Topology) -> None:
        try:
            import openmm
            from openmm import app
        except ImportError:
            raise KbError("--polish needs OpenMM: pip install 'protein-kb[openmm]'") from None
        system = app.ForceField("amber99sbildn.xml", "amber99_obc.xml").createSystem(
            _openmm_topology(topology), nonbondedMethod=app.CutoffNonPeriodic, nonbondedCutoff=1.2
        )
        platform = openmm.Platform.getPlatformByName("CPU")
        options = {"Threads": "1", "DeterministicForces": "true"}
        self._context = openmm.Context(system, openmm.VerletIntegrator(0.001), platform, options)

    def add(self, xyz: np.ndarray, gradient: np.ndarray, weight: float) -> float:
        self._context.setPositions(xyz / 10)
        state = self._context.getState(getEnergy=True, getForces=True)
        forces, energy = state.getForces(asNumpy=True), state.getPotentialEnergy()
        gradient -= forces.value_in_unit(forces.unit) * (weight / (10 * _KILOJOULES))
        return energy.value_in_unit(energy.unit) / _KILOJOULES


def polish(system: System, xyz: np.ndarray) -> np.ndarray:
    """Minimise in Amber, under the system's own restraints and sequence-local potentials."""
    weights = {name: WEIGHTS[name] for name in _KEPT_TERMS} | {"amber": 1.0}
    return system.minimise(xyz, _STEPS, weights, {"amber": Amber(system.topology)})


def _openmm_topology(topology: Topology) -> Any:
    from openmm import app

    structure, layout = topology.structure, topology.layout
    built = app.Topology()
    chain = built.addChain()
    for index, template in enumerate(layout.templates):
        open_end = (layout.before[index] < 0 and "H3" not in template.names) or (
            layout.after[index] < 0 and "OXT" not in template.names
        )
        if open_end or not template.standard or structure.residue_name[index] == "MSE":
            reason = "is next to a gap" if open_end and template.standard else "is not a standard amino acid"
            raise InputError(f"cannot polish: {structure.residue_label(index)} {reason}; leave out --polish")
        residue = built.addResidue(str(structure.residue_name[index]), chain)
        for name, element in zip(template.names, template.elements, strict=True):
            built.addAtom(name, app.Element.getBySymbol(element), residue)
    atoms = list(built.atoms())
    for first, second in topology.bonds.atoms.tolist():
        built.addBond(atoms[first], atoms[second])
    return built
