"""Which residue of the structure each residue of a restraint file is.

Every chain and offset is scored as a log likelihood ratio against a random placement, from the residue names
and atom names in the file. Where names leave the choice open, the fit to the coordinates decides.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kb.errors import InputError
from kb.structure.atoms import Structure
from kb.structure.chemistry import OTHER, sequence_of
from kb.structure.mapping import align_sequences, chain_residues

_MISTAKE = 0.03
"""The chance that a correctly placed residue has a name that does not fit."""
_ABSENT = np.log(0.1)
_MARGIN = 8.0
"""A placement is ruled out by names if it scores this much less than the best."""
_MOST_CANDIDATES = 2000

Offsets = int | Mapping[str, int] | None
Misfit = Callable[[np.ndarray], tuple[np.ndarray, int]]
"""For rows of residue indices, how many restraints each violates, and out of how many."""


@dataclass(frozen=True, eq=False)
class Lane:
    """One way of numbering residues of the structure: a chain or all chains, by number or by position."""

    chain: str | None
    residues: np.ndarray
    numbers: np.ndarray
    insertions: np.ndarray
    by_position: bool = False

    @cached_property
    def index(self) -> dict[tuple[int, str], int]:
        keys = zip(self.numbers.tolist(), self.insertions.tolist(), strict=True)
        return dict(zip(keys, self.residues.tolist(), strict=True))


Piece = tuple[Lane, int]
"""A lane and the offset that is added to the file's numbers."""


@dataclass(frozen=True, eq=False)
class Group:
    """The residues that a file has under one chain name, in ascending order."""

    name: str
    ids: list[tuple[int, str]]
    types: np.ndarray
    """The stated residue types; `OTHER` where the file gives none."""
    fits: np.ndarray
    """Shape (residues, kinds): could the residue be of that kind, judging by names?"""

    def take(self, rows: np.ndarray) -> "Group":
        return Group(
            self.name, [self.ids[row] for row in np.flatnonzero(rows)], self.types[rows], self.fits[rows]
        )


@dataclass(frozen=True, eq=False)
class _Candidate:
    pieces: tuple[Piece, ...]
    residues: np.ndarray
    score: float
    faults: int

    @property
    def as_numbered(self) -> bool:
        return all(offset == 0 and not lane.by_position for lane, offset in self.pieces)


class Numbering:
    """Places groups of residues on a structure, and remembers the choices for files that say less."""

    def __init__(self, structure: Structure, kinds: np.ndarray, offsets: Offsets) -> None:
        self._structure, self._kinds, self._offsets = structure, kinds, offsets
        self._chains = chain_residues(structure)
        if not self._chains:
            raise InputError("the structure has no amino acids to match restraints to")
        if isinstance(offsets, Mapping) and (unknown := offsets.keys() - self._chains.keys()):
            raise InputError(f"--offset: no chain {min(unknown)!r}; there are {', '.join(self._chains)}")
        self._lanes = list(self._make_lanes())
        protein = np.concatenate(list(self._chains.values()))
        self._share = np.bincount(kinds[protein], minlength=kinds.max() + 1) / len(protein)
        self._precedents: dict[str, tuple[Piece, ...]] = {}

    def _make_lanes(self) -> Iterator[Lane]:
        parts: list[tuple[str | None, np.ndarray]] = list(self._chains.items())
        if len(parts) > 1 and not isinstance(self._offsets, Mapping):
            parts.append((None, np.concatenate(list(self._chains.values()))))
        for chain, residues in parts:
            lane = Lane(
                chain, residues, self._structure.number[residues], self._structure.insertion[residues]
            )
            if chain is not None or len(lane.index) == len(residues):
                yield lane
            if self._offsets is None and (np.diff(lane.numbers) != 1).any():
                positions = np.arange(1, len(residues) + 1)
                yield Lane(chain, residues, positions, np.full(len(residues), ""), by_position=True)

    def has_chain(self, name: str) -> bool:
        return self._own_chain(name) is not None

    def _own_chain(self, name: str) -> str | None:
        """The structure's chain that has the name, as chain or as segment."""
        if name in self._chains:
            return name if name else None
        for chain, residues in self._chains.items():
            if name and name.upper() in (chain.upper(), self._structure.segment[residues[0]].upper()):
                return chain
        return None

    def information(self, group: Group) -> float:
        """The score that the group would have if all its residues fitted."""
        return float(self._scores(group).max(axis=1).sum())

    def _scores(self, group: Group) -> np.ndarray:
        chance = np.clip(group.fits @ self._share, 1e-3, 1 - _MISTAKE)[:, None]
        informative = group.fits.any(axis=1, keepdims=True)
        return (
            np.where(group.fits, np.log((1 - _MISTAKE) / chance), np.log(_MISTAKE / (1 - chance)))
            * informative
        )

    def place(self, group: Group, taken: set[str], misfit: Misfit) -> np.ndarray:
        """For each residue of the group its index in the structure, or -1; `taken` chains are left out."""
        placed = np.full(len(group.ids), -1)
        pieces: list[Piece] = []
        used = set(taken)
        while (left := placed < 0).any():
            lanes = [
                lane
                for lane in self._lanes
                if lane.chain not in used and (lane.chain is not None or not used)
            ]

            def misfit_of_rest(rows: np.ndarray, left: np.ndarray = left) -> tuple[np.ndarray, int]:
                whole = np.tile(placed, (len(rows), 1))
                whole[:, left] = rows
                return misfit(whole)

            # A few residues left over are more likely a tag or a ligand than another chain.
            rest = group.take(left)
            doubtful = bool(pieces) and left.mean() < 0.25
            chosen = self._choose(rest, lanes, misfit_of_rest, doubtful=doubtful, further=bool(pieces))
            if chosen is None:
                break
            placed[left] = chosen.residues
            pieces += chosen.pieces
            used |= set(self._structure.chain[placed[placed >= 0]].tolist())
        pieces = self._twins_in_order(pieces)
        if pieces:
            self._precedents.setdefault(group.name, tuple(pieces))
        return self._candidate(group, self._scores(group), tuple(pieces)).residues

    def _choose(
        self, group: Group, lanes: list[Lane], misfit: Misfit, *, doubtful: bool, further: bool
    ) -> _Candidate | None:
        scores = self._scores(group)
        candidates = self._plausible(group, scores, lanes)
        if candidates and (aligned := self._aligned(group, scores, max(candidates, key=lambda c: c.score))):
            candidates = [aligned]
        if further:
            candidates = [c for c in candidates if self._convincing(group, scores, c, doubtful)]
        if len(candidates) <= 1:
            return next(iter(candidates), None)
        precedent = next((c for c in candidates if c.pieces == self._precedent(group)), None)
        as_numbered = next((c for c in candidates if c.as_numbered), None)
        usual = min(filter(None, (precedent, as_numbered)), key=lambda c: c.faults, default=None)
        violated, judged = misfit(np.array([candidate.residues for candidate in candidates]))
        order = np.argsort(violated)
        best, rival = violated[order[0]], violated[candidates.index(usual) if usual else order[1]]
        # It takes more to overrule the usual numbering, which may be that of a poor model.
        if best <= 0.15 * judged and rival >= best + max(0.25 * judged, 6):
            return candidates[order[0]]
        if not usual and best <= 0.35 * judged and rival >= 1.5 * best + 3:
            return candidates[order[0]]
        if usual:
            return usual
        first, second = sorted(candidates, key=lambda c: -c.score)[:2]
        if first.score - second.score >= _MARGIN / 2 or first.faults == 0 < second.faults:
            return first
        if 3 * first.faults > len(group.ids):
            return first  # nothing fits, which the count of unmatched restraints will show
        offsets = [f"{c.pieces[0][1]:+d}" for c in candidates if c.score > first.score - _MARGIN / 2]
        chain = f" of chain {group.name}" if group.name else ""
        raise InputError(
            f"the residue numbers{chain} fit the structure in {len(offsets)} ways (offsets "
            f"{', '.join(offsets[:6])}{', ...' if len(offsets) > 6 else ''}); "
            "give the number to add to them with --offset N or --offset CHAIN:N"
        )

    def _aligned(self, group: Group, scores: np.ndarray, best: _Candidate) -> _Candidate | None:
        """Where no one offset fits, as when only one side's numbers skip a loop, align the sequences."""
        lane = best.pieces[0][0]
        if best.faults < 3 or self._offsets is not None or (group.types == OTHER).mean() > 0.1:
            return None
        pairs = align_sequences(sequence_of(group.types), sequence_of(self._structure.types[lane.residues]))
        if lane.chain is None or not len(pairs):
            return None
        numbers, insertions = map(np.array, zip(*(group.ids[row] for row in pairs[:, 0]), strict=True))
        own = Lane(lane.chain, lane.residues[pairs[:, 1]], numbers, insertions, by_position=True)
        aligned = self._candidate(group, scores, ((own, 0),))
        # Each step in the offset costs as much as ruling out a placement, so chance matches do not pay.
        steps = int(np.count_nonzero(np.diff(self._structure.number[own.residues] - numbers)))
        return aligned if aligned.score - _MARGIN * max(steps, 1) > best.score else None

    def _precedent(self, group: Group) -> tuple[Piece, ...] | None:
        if group.name in self._precedents or (group.name and "" not in self._precedents):
            return self._precedents.get(group.name)
        return next(iter(self._precedents.values()), None)

    def _convincing(self, group: Group, scores: np.ndarray, candidate: _Candidate, doubtful: bool) -> bool:
        """Is there reason to put residues that the first chain left over on a further one?"""
        absent = int((candidate.residues < 0).sum())
        if (
            self._given(candidate.pieces[0][0]) is not None
            or candidate.score - absent * _ABSENT > 1.5 * _MARGIN
        ):
            return True
        return not doubtful and candidate.faults == 0

    def _given(self, lane: Lane) -> int | None:
        return self._offsets.get(lane.chain or "") if isinstance(self._offsets, Mapping) else self._offsets

    def _plausible(self, group: Group, scores: np.ndarray, lanes: list[Lane]) -> list[_Candidate]:
        """The placements that names do not rule out, without repeats on identical chains."""
        own = self._own_chain(group.name)
        scanned = [(lane, *self._scan(group, scores, lane)) for lane in lanes]
        best = max((totals.max() for _, _, totals in scanned), default=0.0)
        ranked = [
            (lane.chain != own, offset != 0 or lane.by_position, -round(total, 3), index, offset)
            for index, (lane, offsets, totals) in enumerate(scanned)
            for offset, total in zip(offsets.tolist(), totals.tolist(), strict=True)
            if total > best - _MARGIN
        ]
        if own is not None and any(not foreign for foreign, *_ in ranked):
            ranked = [entry for entry in ranked if not entry[0]]
        options: list[tuple[Piece, ...]] = [
            ((lanes[index], offset),)
            for *_, index, offset in sorted(e[1:] for e in ranked)[:_MOST_CANDIDATES]
        ]
        precedent = self._precedent(group)
        if precedent and {lane.chain for lane, _ in precedent} <= {lane.chain for lane in lanes}:
            options.insert(0, precedent)
        candidates = [self._candidate(group, scores, pieces) for pieces in dict.fromkeys(options)]
        best = max((candidate.score for candidate in candidates), default=0.0)
        homes: dict[bytes, Lane] = {}
        return [
            candidate
            for candidate in candidates
            if candidate.score > best - _MARGIN
            and (candidate.residues >= 0).any()
            and homes.setdefault(self._spelling(candidate), candidate.pieces[0][0]) is candidate.pieces[0][0]
        ]

    def _spelling(self, candidate: _Candidate) -> bytes:
        return np.where(candidate.residues >= 0, self._structure.types[candidate.residues], 255).tobytes()

    def _scan(self, group: Group, scores: np.ndarray, lane: Lane) -> tuple[np.ndarray, np.ndarray]:
        """The offsets at which the group overlaps the lane, and their scores, as a cross-correlation."""
        if (given := self._given(lane)) is not None:
            return np.array([given]), np.array([self._candidate(group, scores, ((lane, given),)).score])
        numbers = np.array([number for number, _ in group.ids])
        plain = np.array([not insertion for _, insertion in group.ids])
        own, theirs = numbers - numbers.min(), lane.numbers - lane.numbers.min()
        size = 1 << int(own.max() + theirs.max() + 1).bit_length()
        gains, present = np.zeros((2, size, scores.shape[1]))
        gains[own[plain]] = scores[plain] - _ABSENT
        present[theirs[lane.insertions == ""], self._kinds[lane.residues[lane.insertions == ""]]] = 1
        spectrum = (np.fft.rfft(gains, axis=0).conj() * np.fft.rfft(present, axis=0)).sum(axis=1)
        shifts = np.arange(-own.max(), theirs.max() + 1)
        totals = np.fft.irfft(spectrum, size)[shifts] + _ABSENT * len(numbers)
        return shifts + lane.numbers.min() - numbers.min(), totals

    def _candidate(self, group: Group, scores: np.ndarray, pieces: tuple[Piece, ...]) -> _Candidate:
        residues = np.full(len(group.ids), -1)
        for lane, offset in pieces:
            found = [lane.index.get((number + offset, insertion), -1) for number, insertion in group.ids]
            residues = np.where(residues < 0, found, residues)
        cells = np.arange(len(residues)), self._kinds[residues]
        score = np.where(residues >= 0, scores[cells], _ABSENT).sum()
        return _Candidate(pieces, residues, float(score), int(((residues < 0) | ~group.fits[cells]).sum()))

    def _twins_in_order(self, pieces: list[Piece]) -> list[Piece]:
        """Names cannot tell identical chains apart: the lower numbers go to the earlier chain."""
        sequences = {self._structure.types[lane.residues].tobytes() for lane, _ in pieces}
        if len(sequences) > 1 or self._offsets is not None:
            return pieces
        starts = sorted(int(lane.numbers[0]) - offset for lane, offset in pieces)
        lanes = sorted((lane for lane, _ in pieces), key=lambda lane: lane.residues[0])
        return [(lane, int(lane.numbers[0]) - start) for lane, start in zip(lanes, starts, strict=True)]
