"""The learned rescoring of couplings, and its form as plain arrays."""

from dataclasses import astuple, dataclass

import numpy as np

from kb.contacts.features import Features, Priors
from kb.contacts.network import Weights, forward
from kb.statistics.contact_laws import ContactLaws, Curve

DISTANCES = (8.0, 6.0, 10.0, 13.0)
"""The model gives the probability that two CB atoms are nearer than each of these; the first is a contact."""


@dataclass(frozen=True, eq=False)
class ContactModel:
    priors: Priors
    members: list[Weights]
    """Networks whose logits are averaged."""
    calibration: np.ndarray
    """Shape (2, distances): the slope and offset that turn logits into calibrated ones."""
    statistics: str
    """The checksum of the set that the priors came from."""

    def probabilities(self, features: Features) -> np.ndarray:
        """Shape (columns, columns, distances)."""
        logits = sum(symmetric_logits(member, features) for member in self.members) / len(self.members)
        return sigmoid(logits * self.calibration[0] + self.calibration[1])

    def arrays(self) -> dict[str, np.ndarray]:
        laws = self.priors.laws
        return {
            "laws": np.array([astuple(laws)[:2], astuple(laws.per_residue), astuple(laws.per_separation)]),
            "energies": self.priors.energies,
            "calibration": self.calibration,
            "statistics": np.array(self.statistics),
            **{f"local_{n}": array for n, array in enumerate(self.priors.local)},
            **{f"net_{name}": np.array([net[name] for net in self.members]) for name in self.members[0]},
        }

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> "ContactModel":
        (slope, intercept), rank, separation = arrays["laws"].tolist()
        laws = ContactLaws(slope, intercept, Curve(*rank), Curve(*separation))
        priors = Priors(laws, arrays["energies"], tuple(arrays[f"local_{n}"] for n in range(4)))
        stacks = {name.removeprefix("net_"): a for name, a in arrays.items() if name.startswith("net_")}
        members = [{name: stack[n] for name, stack in stacks.items()} for n in range(len(stacks["taps"]))]
        return cls(priors, members, arrays["calibration"], str(arrays["statistics"]))


def symmetric_logits(weights: Weights, features: Features) -> np.ndarray:
    """The mean of a network's views of (i, j) and (j, i)."""
    logits = forward(weights, features.window())
    return (logits + logits.transpose(1, 0, 2)) / 2


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(logits / 2)
