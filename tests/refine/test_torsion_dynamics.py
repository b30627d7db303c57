import numpy as np
import pytest
from nmr_samples import dimer, villin
from refine_samples import villin_system

from kb.refine.force_field import Statistics
from kb.refine.system import System
from kb.structure.atoms import Structure
from kb.structure.templates import measure
from kb.structure.topology import build_topology


def coast(system, steps, time_step=0.2):
    dynamics = system.dynamics(system.topology.structure.xyz)
    dynamics.agitate(1.0, 1.0, np.random.default_rng(0))
    heating = [dynamics.step(np.zeros_like(dynamics.xyz), time_step, 1.0) for _ in range(steps)]
    return dynamics.xyz, np.array(heating)


def test_free_motion_conserves_energy_and_covalent_geometry():
    topology = build_topology(dimer())
    xyz, heating = coast(System(topology, Statistics()), 300)
    assert heating[0] == pytest.approx(1, abs=0.25)  # equipartition of the random momenta
    assert np.prod(heating[3:]) == pytest.approx(1, abs=0.05)
    assert np.abs(xyz - topology.structure.xyz).mean() > 2
    for terms in (topology.bonds, topology.angles, topology.impropers):
        change = measure(xyz, terms.atoms) - measure(topology.structure.xyz, terms.atoms)
        assert np.abs(np.sin(change)).max() < 1e-8


def test_the_response_to_forces_is_symmetric_and_does_work():
    """As it must be for the inverse of a mass matrix."""
    system, xyz = villin_system(), villin().xyz
    forces = np.random.default_rng(1).normal(size=(2, *xyz.shape))
    moves = []
    for force in forces:
        probe = system.dynamics(xyz)
        kinetic = 4 * probe.step(-force, 1e-3, 1.0)  # it is measured at half the final speed
        dynamics = system.dynamics(xyz)
        assert dynamics.step(-force, 1e-3, kinetic / 4) == pytest.approx(1)
        moves.append(dynamics.xyz - xyz)
        freedom = len(system.tree.parent) + 4
        assert (force * moves[-1]).sum() == pytest.approx(kinetic * freedom, rel=1e-3)
    assert (forces[0] * moves[1]).sum() == pytest.approx((forces[1] * moves[0]).sum(), rel=1e-3)


def test_a_loop_moves_alone_and_is_cut_once():
    topology = build_topology(villin())
    mobile = np.isin(villin().residue, range(10, 16))
    system = System(topology, Statistics(), mobile=mobile)
    xyz, _ = coast(system, 100)
    assert np.array_equal(xyz[~mobile], villin().xyz[~mobile])
    for name, terms in (("link bonds", topology.bonds), ("link angles", topology.angles)):
        changed = np.abs(measure(xyz, terms.atoms) - measure(villin().xyz, terms.atoms)) > 1e-6
        assert (changed == system.tree.spans_a_cut(terms.atoms, system.types.bonded)).all()
        assert name in system.terms
    assert len(system.terms["link bonds"].restraints) == 1


def test_chains_joined_by_a_disulfide_are_separate_trees():
    topology = build_topology(Structure.from_sequences({"A": "ACA", "B": "GCG"}), disulfides=[(1, 4)])
    system = System(topology, Statistics())
    assert len(system.tree.free_roots) == 2
    assert topology.structure.atom_name[system.terms["link bonds"].restraints.pairs].tolist() == [
        ["SG", "SG"]
    ]
