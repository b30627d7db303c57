"""Which sequences are alike enough for one to stand for the other."""

from collections.abc import Sequence

import numpy as np
from numba import njit

from kb.structure.chemistry import OTHER, sequence_types
from kb.structure.mapping import identical_residues

PEPTIDE_LENGTH = 30


class SimilarSequences:
    """Shared words pick the candidates, and an alignment decides.

    Both tests are symmetric and look at the two sequences alone, so a cull does not depend on load order.
    """

    def __init__(self, sequences: Sequence[str], max_identity: float) -> None:
        self._sequences, self._max_identity = sequences, max_identity
        word = 5 if max_identity >= 0.7 else 4
        # Half of the words that substitutions at random places would leave intact.
        self._share = 0.5 * max_identity**word
        ends = np.cumsum([len(sequence) for sequence in sequences], dtype=np.int64)
        self._words, self._word_starts, self._holders, self._holder_starts = _index_words(
            sequence_types("".join(sequences)), ends, word
        )
        self._shared = np.zeros(len(sequences), np.int32)

    def candidates(self, sequence: int) -> np.ndarray:
        """The other sequences that share enough words with this one, those with the most first."""
        index = self._words, self._word_starts, self._holders, self._holder_starts
        found, shared = _share_words(sequence, *index, self._share, self._shared)
        return found[np.argsort(-shared)]

    def match(self, first: int, second: int) -> bool:
        """Is the identity, over the shorter sequence, above the limit?"""
        short, long = sorted((self._sequences[first], self._sequences[second]), key=lambda s: (len(s), s))
        if len(short) < PEPTIDE_LENGTH and len(long) > 2 * len(short):
            return False  # a bound peptide must not stand for the protein that it was cut from
        allowed = self._max_identity * len(short) + 1e-9
        if len(short) == len(long) and sum(map(str.__eq__, short, long)) > allowed:
            return True
        return identical_residues(short, long) > allowed


@njit(cache=True)
def _index_words(
    types: np.ndarray, ends: np.ndarray, length: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The distinct words of each sequence, and the sequences that hold each word."""
    kinds = (OTHER + 1) ** length
    last_holder = np.full(kinds, -1, np.int32)
    holder_starts = np.zeros(kinds + 2, np.int32)
    words = np.empty(len(types), np.int32)
    word_starts = np.zeros(len(ends) + 1, np.int64)
    total = 0
    for sequence in range(len(ends)):
        for start in range(ends[sequence - 1] if sequence else 0, ends[sequence] - length + 1):
            word = 0
            for place in range(start, start + length):
                word = word * (OTHER + 1) + types[place]
            if last_holder[word] != sequence:
                last_holder[word] = sequence
                holder_starts[word + 2] += 1
                words[total] = word
                total += 1
        word_starts[sequence + 1] = total
    for word in range(kinds + 1):
        holder_starts[word + 1] += holder_starts[word]
    holders = np.empty(total, np.int32)
    for sequence in range(len(ends)):
        for place in range(word_starts[sequence], word_starts[sequence + 1]):
            holders[holder_starts[words[place] + 1]] = sequence
            holder_starts[words[place] + 1] += 1
    return words, word_starts, holders, holder_starts


@njit(cache=True)
def _share_words(
    sequence: int,
    words: np.ndarray,
    word_starts: np.ndarray,
    holders: np.ndarray,
    holder_starts: np.ndarray,
    share: float,
    shared: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """`shared` is scratch space: all zero before and after."""
    own = word_starts[sequence + 1] - word_starts[sequence]
    touched = np.empty(len(shared) + 1, np.int32)
    count = 0
    for place in range(word_starts[sequence], word_starts[sequence + 1]):
        for holder in range(holder_starts[words[place]], holder_starts[words[place] + 1]):
            other = holders[holder]
            touched[count] = other
            count += shared[other] == 0
            shared[other] += 1
    amounts = np.empty(count, np.int32)
    kept = 0
    for index in range(count):
        other = touched[index]
        if other != sequence and shared[other] >= share * min(
            own, word_starts[other + 1] - word_starts[other]
        ):
            touched[kept], amounts[kept] = other, shared[other]
            kept += 1
        shared[other] = 0
    return touched[:kept], amounts[:kept]
