"""Sums over rows, from which the measures are computed.

Sums add across pieces of rows, so one code path serves a plain call, an input too
large for memory and the accumulator.
"""

import math
from typing import Any, ClassVar

import numpy as np

from skdiversity._core.jit import kernel
from skdiversity._core.memory import check_fits
from skdiversity.metrics._bits import Count, add_counts, pack
from skdiversity.metrics._pieces import Piece, lazy

Sums = dict[Any, Any]

FEWER_MEMBERS = (
    "Measure a sample of the members, or use a measure that forms no pairs, such as "
    "disagreement, entropy or fleiss_kappa."
)


class Tally:
    """One kind of sums: plain data, which the accumulator stores under ``name``.

    Every tally's ``name``, and the keys and layout of its ``sums``, are part of the
    stored format: a change needs a new ``FORMAT_VERSION`` and a migration.
    """

    name: ClassVar[str]
    output: ClassVar[str]
    needs_y_true: ClassVar[bool] = False
    keeps_rows: ClassVar[bool] = False

    def __init__(self, n_members: int, sums: Sums | None = None) -> None:
        self.n_members = n_members
        self.sums: Sums = {} if sums is None else sums

    @staticmethod
    def prepare(piece: Piece) -> Any:
        """Reduce a piece to its terms: arrays to add, or counts still to be made."""
        raise NotImplementedError

    def add(self, parts: list[Any], n_jobs: int | None) -> None:
        """Add the terms of several pieces, in place."""
        terms = [item for part in parts for item in part.items()]
        counts = [(key, term) for key, term in terms if isinstance(term, Count)]
        for key, term in terms:
            if not isinstance(term, Count):
                self.sums[key] = self.sums.get(key, 0) + term
        if counts:
            self.reserve([key for key, _ in counts])
            add_counts([(count, self.sums[key]) for key, count in counts], n_jobs)

    def reserve(self, names: list[Any], depth: tuple[int, ...] = ()) -> None:
        """Start a table over all pairs for each name that has none."""
        new = [name for name in dict.fromkeys(names) if name not in self.sums]
        shape = (*depth, self.n_members, self.n_members)
        check_fits((len(new), *shape), 8, "Counting all pairs", FEWER_MEMBERS)
        self.sums.update({name: np.zeros(shape) for name in new})

    def merged(self, other: Sums) -> Sums:
        """Return the sums of both sets of rows, and change neither."""
        common = [key for key in self.sums if key in other]
        size = sum(np.size(other[key]) for key in common)
        check_fits((size,), 8, "Merging the counts", FEWER_MEMBERS)
        return self.sums | other | {key: self.sums[key] + other[key] for key in common}

    def by_class(self, kind: str) -> list[np.ndarray]:
        """Return the sums that are kept under ``(kind, label)``."""
        return [term for key, term in self.sums.items() if key[:-1] == (kind,)]

    def read(self) -> tuple[Any, ...]:
        """Return the arguments of a formula for the whole ensemble."""
        raise NotImplementedError

    def read_pairs(self, i: slice, j: slice) -> tuple[Any, ...]:
        """Return the arguments of a pairwise formula, valid where j >= i."""
        raise NotImplementedError


class RightCounts(Tally):
    """The weight of the rows on which 0, 1, ... L members are right."""

    name, output, needs_y_true = "right_counts", "oracle", True

    @staticmethod
    def prepare(piece: Piece) -> Sums:
        right = piece.n_members - piece.wrong.sum(axis=1, dtype=np.int32)
        return {"rows": np.bincount(right, piece.row_weights, piece.n_members + 1)}

    def read(self) -> tuple[Any, ...]:
        rows = self.sums["rows"]
        return rows / rows.sum(), np.arange(len(rows), dtype=float), self.n_members


class OraclePairs(Tally):
    """Each pair's table of right and wrong: the cells a, b, c and d."""

    name, output, needs_y_true = "oracle_pairs", "oracle", True

    @staticmethod
    def prepare(piece: Piece) -> Sums:
        wrong, weights = piece.wrong_bits, piece.weights
        if weights is None and piece.mask is None:
            # Whole counts subtract exactly, so one count gives all four cells.
            return {"wrong": Count(wrong, wrong, None), "n": len(piece.outputs)}
        right = piece.valid_bits & ~wrong
        return {
            "a": Count(right, right, weights),
            "b": Count(right, wrong, weights, full=True),
            "d": Count(wrong, wrong, weights),
        }

    def cells(self, i: slice, j: slice) -> tuple[Any, ...]:
        sums, tables = self.sums, []
        if "wrong" in sums:
            d, errors = sums["wrong"][i, j], sums["wrong"].diagonal()
            b, c = errors[j] - d, errors[i, None] - d
            tables.append((sums["n"] - errors[i, None] - b, b, c, d))
        if "a" in sums:
            a, b, d = (sums[cell] for cell in "abd")
            tables.append((a[i, j], b[i, j], b[j, i].T, d[i, j]))
        return tables[0] if len(tables) == 1 else tuple(map(np.add, *tables))

    def read_pairs(self, i: slice, j: slice) -> tuple[Any, ...]:
        cells = self.cells(i, j)
        return cells if "a" not in self.sums else _rescaled(cells, np.max(sum(cells)))


class Votes(Tally):
    """How often a class gets 0, 1, ... L votes on a row, and each class's votes."""

    name, output = "votes", "label"

    @staticmethod
    def prepare(piece: Piece) -> Sums:
        codes = np.ascontiguousarray(piece.outputs)
        sizes, totals = np.zeros(piece.n_members + 1), np.zeros(len(piece.classes))
        _count_votes(codes, piece.row_weights, sizes, totals)
        names = [("class", label) for label in piece.classes]
        return {"sizes": sizes, **dict(zip(names, totals, strict=True))}

    def read(self) -> tuple[Any, ...]:
        totals = np.array(self.by_class("class"))
        shares = np.arange(self.n_members + 1) / self.n_members
        sizes = self.sums["sizes"]
        return sizes / (sizes @ shares), shares, totals / totals.sum(), self.n_members


class LabelPairs(Tally):
    """The weight of the rows on which a pair differs, and members' class totals."""

    name, output = "label_pairs", "label"

    @staticmethod
    def prepare(piece: Piece) -> Sums:
        valid, weights, classes = piece.valid_bits, piece.weights, piece.classes
        terms: Sums = {"differ": Count(valid, valid, weights, piece.planes)}
        if piece.mask is None:
            codes = np.ascontiguousarray(piece.outputs)
            totals = _count_classes(codes, piece.row_weights, len(classes))
            for label, total in zip(classes, totals, strict=True):
                terms["class", label] = total
        else:  # a member's totals depend on its partner's rows
            check_fits(
                (len(classes), *valid.shape), 8, "A mask by class", FEWER_MEMBERS
            )
            for code, label in enumerate(classes):
                said = pack(piece.outputs == code) & valid
                terms["class", label] = Count(said, valid, weights, full=True)
        return terms

    @lazy
    def _totals(self) -> tuple[np.ndarray, np.ndarray, float]:
        totals = np.array(self.by_class("class"))
        n = totals[:, 0].sum()
        (totals,) = _rescaled((totals,), n)
        return totals, others(totals), n

    def read_pairs(self, i: slice, j: slice) -> tuple[Any, ...]:
        """Return the observed and the chance disagreement, and their common total."""
        differ, tables = self.sums["differ"][i, j], self.by_class("class")
        if tables[0].ndim == 1:
            totals, rest, scale = self._totals
            n, chance = totals[:, i].sum(axis=0)[:, None], totals[:, i].T @ rest[:, j]
        else:
            first = np.array([table[i, j] for table in tables])
            second = np.array([table[j, i].T for table in tables])
            first, second = _rescaled((first, second), scale := first.max())
            n, chance = first.sum(axis=0), (first * others(second)).sum(axis=0)
        return _rescaled((differ,), scale)[0] * n, chance, n * n


class ErrorPairs(Tally):
    """The weight of the rows on which a pair makes different errors, and the same."""

    name, output, needs_y_true = "error_pairs", "label", True

    @staticmethod
    def prepare(piece: Piece) -> Sums:
        differ = Count(piece.wrong_bits, piece.wrong_bits, piece.weights, piece.planes)
        return {"differ": differ, "same": differ._replace(same=True)}

    def read_pairs(self, i: slice, j: slice) -> tuple[Any, ...]:
        return self.sums["differ"][i, j], self.sums["same"][i, j]


class Overlap(Tally):
    """The number of rows that count for both members of a pair."""

    name = "overlap"

    @staticmethod
    def prepare(piece: Piece) -> Sums:
        return {"rows": Count(piece.valid_bits, piece.valid_bits, None)}

    def check(self) -> None:
        for i, row in enumerate(self.sums["rows"][:-1]):
            if not row[i + 1 :].all():
                raise ValueError(
                    f"Members {i} and {i + 1 + row[i + 1 :].argmin()} have no row in "
                    "common under mask (rows of weight zero do not count). Use more "
                    "rows, smaller bootstrap samples, or held-out rows."
                )


def _rescaled(counts: tuple[Any, ...], size: float) -> tuple[Any, ...]:
    """Bring counts near 1 without rounding, so that their products cannot overflow."""
    return tuple(np.ldexp(count, -math.frexp(size)[1]) for count in counts)


def others(totals: np.ndarray) -> np.ndarray:
    """Sum, for each class, all the other classes. Subtracting would lose small ones."""
    rest = np.zeros_like(totals)
    rest[1:] += totals[:-1].cumsum(axis=0)
    rest[:-1] += totals[:0:-1].cumsum(axis=0)[::-1]
    return rest


@kernel
def _count_votes(
    codes: np.ndarray, weights: np.ndarray, sizes: np.ndarray, totals: np.ndarray
) -> None:
    (n_rows, n_members), n_classes = codes.shape, len(totals)
    votes = np.zeros(n_classes, np.uint32)
    for row in range(n_rows):
        for j in range(n_members):
            votes[codes[row, j]] += 1
        for k in range(min(n_classes, n_members)):  # visit whichever are fewer
            code = k if n_classes <= n_members else np.int64(codes[row, k])
            if votes[code]:
                sizes[votes[code]] += weights[row]
                totals[code] += weights[row] * votes[code]
                votes[code] = 0


@kernel
def _count_classes(
    codes: np.ndarray, weights: np.ndarray, n_classes: int
) -> np.ndarray:
    n_rows, n_members = codes.shape
    totals = np.zeros((n_classes, n_members))
    for row in range(n_rows):
        weight = weights[row]
        for j in range(n_members):
            totals[codes[row, j], j] += weight
    return totals
