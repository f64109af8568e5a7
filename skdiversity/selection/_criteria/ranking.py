"""ROC AUC and average precision of a weighted mean, computed for all moves at once.

Both depend only on the weights of the positive and negative rows at each distinct
predicted probability, or level, in increasing order. Equally weighted votes give few
levels, which need no sorting. Otherwise, a row's level and its index are packed into
one integer, so that one sort orders both.
"""

import numpy as np

from skdiversity._core.jit import kernel
from skdiversity._core.memory import IN_CACHE, batches
from skdiversity._predictions import TIE_TOLERANCE
from skdiversity.selection._criteria.base import Incremental
from skdiversity.selection._criteria.running_votes import RunningVotes
from skdiversity.selection._criteria.space import SearchSpace

_LEVEL_BITS = int(2 / TIE_TOLERANCE).bit_length()


class Ranking(Incremental):
    """One minus the area for the class at ``positive``, or the mean over classes."""

    def __init__(self, space: SearchSpace, kind: str, positive: int | None) -> None:
        self.space, self._is_roc = space, kind == "roc_auc"
        self._running = RunningVotes(space)
        predictions = space.predictions
        sizes = np.bincount(predictions.truth, minlength=predictions.n_classes)
        if self._is_roc and len(sizes) == 2:  # either class gives the same area
            positive = int(sizes.argmin())
        labels = np.arange(predictions.n_classes)
        self._labels = labels if positive is None else labels[[positive]]
        # Transposed, because they are read one member at a time.
        self._codes = np.ascontiguousarray(predictions.codes.T)
        if (probas := space.probas) is not None:
            self._probas = {c: probas[:, :, c].T.copy() for c in self._labels}
        self._mask = None if predictions.mask is None else predictions.mask.T.copy()
        equal = np.ptp(space.vote_weights) == 0
        self._counts_votes = equal and probas is None and self._mask is None

    def losses(self, members: list[int], moved: np.ndarray, sign: int) -> np.ndarray:
        self._running.move_to(members)
        predictions = self.space.predictions
        areas = np.empty((len(self._labels), len(moved)))
        if self._counts_votes:
            levels = np.rint(self._running.support).astype(np.int32)
            rows = predictions.truth, predictions.row_weights, self._labels
            for part in batches(len(moved), predictions.n_samples):
                votes, out = self._codes[moved[part]], areas[:, part]
                _areas_of_votes(levels, votes, sign, *rows, self._is_roc, out)
        else:
            for label, out in zip(self._labels, areas, strict=True):
                self._fill_by_sorting(label, moved, sign, out)
        defined = np.isfinite(areas).sum(axis=0)
        means = np.nansum(areas, axis=0) / np.maximum(defined, 1)
        return np.where(defined > 0, 1 - means, np.inf)

    def _fill_by_sorting(
        self, label: int, moved: np.ndarray, sign: int, out: np.ndarray
    ) -> None:
        space, running, predictions = self.space, self._running, self.space.predictions
        is_own, weights = predictions.truth == label, predictions.row_weights
        signed = np.where(is_own, weights, -weights)
        row_bits = len(weights).bit_length()
        scale = min(1 / TIE_TOLERANCE, 2.0 ** (62 - row_bits))
        sums = running.support[:, label].copy(), running.total, running.voters
        for part in batches(len(moved), 8 * len(weights), IN_CACHE):
            some = moved[part]
            if space.probas is None:
                given = self._codes[some] == label
            else:
                given = self._probas[label][some]
            shape = given.shape
            present = np.ones(shape, bool) if self._mask is None else self._mask[some]
            steps = sign * space.vote_weights[some]
            keys = _keys(*sums, given, present, steps, scale, row_bits)
            _sort_by_level(keys, row_bits)
            _areas_of_keys(keys, row_bits, signed, self._is_roc, out[part])


@kernel
def _area(own: np.ndarray, rest: np.ndarray, is_roc: bool) -> float:
    """Return the area from the weights per level, or NaN if a class has no weight."""
    area = found = false = 0.0
    for level in range(len(own) - 1, -1, -1):
        found += own[level]
        false += rest[level]
        if is_roc:
            area += rest[level] * (found - own[level] / 2)
        elif own[level] > 0:
            area += own[level] * found / (found + false)
    if min(found, false) < 1e-13:  # subtraction leaves rounding errors
        return np.nan
    return area / (found * false if is_roc else found)


@kernel
def _areas_of_votes(
    levels: np.ndarray,
    votes: np.ndarray,
    sign: int,
    truth: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    is_roc: bool,
    out: np.ndarray,
) -> None:
    """Compute the areas for votes, where a move shifts one class's level by one."""
    n_classes, n_levels = levels.shape[1], levels.max() + 2
    before = np.zeros((n_classes, 2, n_levels))
    for row in range(len(truth)):
        for label in labels:
            before[label, int(label == truth[row]), levels[row, label]] += weights[row]
    for k in range(len(votes)):
        moving, after = np.zeros(before.shape), before.copy()
        for row, vote in enumerate(votes[k]):
            moving[vote, int(vote == truth[row]), levels[row, vote]] += weights[row]
        for place, label in enumerate(labels):
            for side in range(2):
                for level in range(int(sign < 0), n_levels - 1):
                    after[label, side, level] -= moving[label, side, level]
                    after[label, side, level + sign] += moving[label, side, level]
            out[place, k] = _area(after[label, 1], after[label, 0], is_roc)


@kernel
def _keys(
    support: np.ndarray,
    total: np.ndarray,
    voters: np.ndarray,
    given: np.ndarray,
    present: np.ndarray,
    steps: np.ndarray,
    scale: float,
    row_bits: int,
) -> np.ndarray:
    """Pack each move's level (high bits) and row index; -1 for a row with no voter."""
    keys = np.empty(given.shape, np.int64)
    for k, step in enumerate(steps):
        change = np.sign(step)
        for row in range(len(total)):
            here = np.float64(present[k, row])
            share = support[row] + here * step * np.float64(given[k, row])
            level = max(np.rint(scale * share / (total[row] + here * step)), 0.0)
            level = min(level, 2 * scale)  # only rounding errors get so far
            has_voter = voters[row] + here * change > 0
            keys[k, row] = int(level) << row_bits | row if has_voter else -1
    return keys


@kernel
def _sort_by_level(keys: np.ndarray, row_bits: int) -> None:
    """Radix sort each move's keys. numpy's sort is far slower on some processors."""
    n_rows = keys.shape[1]
    width = 13 if n_rows > 5000 else 8
    mask, n_digits = (1 << width) - 1, -(-_LEVEL_BITS // width)
    places, spare = np.empty(mask + 1, np.uint32), np.empty(n_rows, np.int64)
    for k in range(len(keys)):
        source, target = keys[k], spare
        for shift in range(row_bits, min(row_bits + n_digits * width, 63), width):
            places[:] = 0
            for row in range(n_rows):
                places[np.uint64(source[row] >> shift & mask)] += 1
            start = 0
            for digit in range(mask + 1):
                count = int(places[digit])
                places[digit] = start
                start += count
            for row in range(n_rows):
                key = source[row]
                at = np.uint64(key >> shift & mask)
                target[places[at]] = key
                places[at] += 1
            source, target = target, source
        keys[k] = source


@kernel
def _areas_of_keys(
    keys: np.ndarray, row_bits: int, signed: np.ndarray, is_roc: bool, out: np.ndarray
) -> None:
    """Compute the areas from sorted keys. Negative rows have ``signed`` weights < 0."""
    own, rest = np.empty(keys.shape[1] + 1), np.empty(keys.shape[1] + 1)
    for k in range(len(keys)):
        count, level, own_sum, rest_sum = 0, -1, 0.0, 0.0
        for key in keys[k]:
            if key >= 0:
                if key >> row_bits != level:
                    count, level = count + 1, key >> row_bits
                    own_sum = rest_sum = 0.0
                weight = signed[np.uint64(key - (level << row_bits))]
                own_sum += (abs(weight) + weight) / 2
                rest_sum += (abs(weight) - weight) / 2
                own[np.uint64(count)], rest[np.uint64(count)] = own_sum, rest_sum
        out[k] = _area(own[1 : count + 1], rest[1 : count + 1], is_roc)
