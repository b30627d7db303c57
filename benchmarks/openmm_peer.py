"""The peer for model refinement: a restrained OpenMM minimisation (amber99sb-ildn, OBC solvent)."""

import tempfile
import time
from pathlib import Path

import numpy as np
import openmm
from openmm import app, unit

from kb.formats.coordinate_writer import write_models
from kb.structure.chemistry import CA, OTHER
from kb.structure.topology import complete_structure

ITERATIONS = 300
STIFFNESS = 1.0
"""Of the restraint on each CA, in kcal/mol/A^2."""


def minimise_with_openmm(model):
    """The minimised protein without its ligands, and the CPU seconds of the minimisation alone."""
    protein = model.take_residues(model.types != OTHER)
    protein = complete_structure(protein.take_atoms(protein.element != "H"))
    with tempfile.TemporaryDirectory() as folder:
        write_models(Path(folder) / "start.pdb", [protein])
        start = app.PDBFile(str(Path(folder) / "start.pdb"))
    system = app.ForceField("amber99sbildn.xml", "amber99_obc.xml").createSystem(
        start.topology, nonbondedMethod=app.CutoffNonPeriodic, nonbondedCutoff=1.2 * unit.nanometer
    )
    restraint = openmm.CustomExternalForce(f"{STIFFNESS * 418.4} * ((x-x0)^2 + (y-y0)^2 + (z-z0)^2)")
    for name in ("x0", "y0", "z0"):
        restraint.addPerParticleParameter(name)
    for atom in protein.slots[:, CA].tolist():
        restraint.addParticle(atom, (protein.xyz[atom] / 10).tolist())
    system.addForce(restraint)
    platform = openmm.Platform.getPlatformByName("CPU")
    context = openmm.Context(system, openmm.VerletIntegrator(0.001), platform, {"Threads": "1"})
    context.setPositions(start.positions)
    before = time.process_time()
    openmm.LocalEnergyMinimizer.minimize(context, maxIterations=ITERATIONS)
    seconds = time.process_time() - before
    positions = context.getState(getPositions=True).getPositions(asNumpy=True)
    return protein.moved_to(np.array(positions.value_in_unit(unit.angstrom))), seconds
