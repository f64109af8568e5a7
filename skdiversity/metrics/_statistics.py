"""Sufficient statistics for the measures, and the single pass that computes them.

The statistics are sums that add across chunks of rows, so one code path serves an
ordinary call, an input too large for memory, and the accumulator.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
from joblib import effective_n_jobs

from skdiversity._core.labels import keys
from skdiversity._core.memory import BATCH, batches, check_fits
from skdiversity._core.parallel import run_threads
from skdiversity._predictions import Predictions, Table, lazy
from skdiversity.metrics._bits import BLOCK, Count, add_counts, pack, pack_codes

Sums = dict[Any, Any]

FEWER_MEMBERS = (
    "Measure a subset of the members, or use a measure that does not need a table of "
    "all pairs, such as disagreement, entropy or fleiss_kappa."
)


# Up to this mean weight, repeating rows is faster than applying integer weights.
_MOST_REPEATS = 4
# The target number of cells in a chunk, and the minimum number of rows that amortises a
# pass over all pairs.
_CHUNK_OF_LABELS, _CHUNK_OF_REALS = (2**22, 2**11), (2**20, 2**8)
_MOST_ROWS = 2**14


class Chunk:
    """A chunk of rows with non-zero weight, in the forms that the statistics need.

    ``outputs`` holds probabilities, values or indices into ``classes``. ``weights`` is
    None when every row counts once.
    """

    def __init__(self, rows: Predictions) -> None:
        self.weights = weights = rows.sample_weight
        if weights is not None:
            small = rows.kind == "label" and weights.mean() <= _MOST_REPEATS
            if small and (weights == np.rint(weights)).all():
                kept = np.repeat(np.arange(len(weights)), weights.astype(np.intp))
                rows = rows.take(kept)
                rows.sample_weight = self.weights = None
            else:
                self.weights = weights[weights > 0]  # a copy, which sums may keep
                rows = rows if weights.all() else rows.take(np.flatnonzero(weights))
        self.rows, self.outputs, self.mask = rows, rows.values, rows.mask
        self.classes = [] if rows.classes is None else keys(rows.classes)
        self.n_members = rows.n_members

    @lazy
    def row_weights(self) -> np.ndarray:
        return np.ones(len(self.outputs)) if self.weights is None else self.weights

    @lazy
    def valid_bits(self) -> np.ndarray:
        if self.mask is not None:
            return pack(self.mask)
        column = pack(np.ones((len(self.outputs), 1), bool))
        return np.repeat(column, self.n_members, axis=1)

    @lazy
    def wrong_bits(self) -> np.ndarray:
        bits = pack(self.rows.wrong)
        return bits if self.mask is None else bits & self.valid_bits

    @lazy
    def planes(self) -> np.ndarray:
        return pack_codes(self.outputs, len(self.classes))

    @lazy
    def by_answers(self) -> list["Chunk"]:
        """The rows with 2, 3, ... predictions, each as a table of that many members."""
        assert self.mask is not None
        counts, groups = self.mask.sum(axis=1), []
        for n_answers in np.unique(counts[counts > 1]):
            rows = self.rows.take(np.flatnonzero(counts == n_answers))
            shape = -1, n_answers, *rows.values.shape[2:]
            rows.values, rows.mask = rows.values[rows.mask].reshape(shape), None
            groups.append(Chunk(rows))
        return groups


class Statistic:
    """One kind of sums: plain data, which the accumulator stores under ``name``.

    Every statistic's ``name``, and the keys and layout of its ``sums``, are part of the
    stored format: a change needs a new ``FORMAT_VERSION`` and a migration.
    """

    name: ClassVar[str]
    output: ClassVar[str]
    needs_y_true: ClassVar[bool] = False
    keeps_rows: ClassVar[bool] = False

    def __init__(self, n_members: int, sums: Sums | None = None) -> None:
        self.n_members = n_members
        self.sums: Sums = {} if sums is None else sums
        # Under a mask, the number of rows that each pair (i, j >= i) has in common.
        self.overlap: np.ndarray | None = None

    @staticmethod
    def prepare(chunk: Chunk) -> Any:
        """Reduce a chunk to its terms: arrays to add, or ``Count`` jobs to run."""
        raise NotImplementedError

    def add(self, parts: list[Any], n_jobs: int | None) -> None:
        """Add the terms of several chunks, in place."""
        terms = [item for part in parts for item in part.items()]
        counts = [(key, term) for key, term in terms if isinstance(term, Count)]
        for key, term in terms:
            if not isinstance(term, Count):
                self.sums[key] = self.sums.get(key, 0) + term
        if counts:
            self.reserve([key for key, _ in counts])
            add_counts([(count, self.sums[key]) for key, count in counts], n_jobs)

    def reserve(self, names: list[Any], depth: tuple[int, ...] = ()) -> None:
        """Allocate a table over all pairs for each name that does not have one."""
        new = [name for name in dict.fromkeys(names) if name not in self.sums]
        shape = (*depth, self.n_members, self.n_members)
        check_fits((len(new), *shape), 8, "Counting all pairs", FEWER_MEMBERS)
        self.sums.update({name: np.zeros(shape) for name in new})

    def merged(self, other: Sums) -> Sums:
        """Return the sums of both sets of rows, and change neither."""
        common = [key for key in self.sums if key in other]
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


class ByRow(Statistic):
    """Sums for a non-pairwise measure, which is computed row by row.

    With a mask, a row's ensemble is the members that predicted it, if there are at
    least two. Each ensemble size then has its own sums, under ``("among", size, key)``.
    """

    @staticmethod
    def terms(chunk: Chunk) -> Sums:
        """Reduce a chunk that has no mask."""
        raise NotImplementedError

    @classmethod
    def prepare(cls, chunk: Chunk) -> Sums:
        if chunk.mask is None:
            return cls.terms(chunk)
        return {
            ("among", group.n_members, key): term
            for group in chunk.by_answers
            for key, term in cls.terms(group).items()
        }

    def groups(self) -> dict[int, Sums]:
        """Return the sums for each number of members that answered."""
        groups: dict[int, Sums] = {}
        for key, term in self.sums.items():
            size, key = key[1:] if key[0] == "among" else (self.n_members, key)
            groups.setdefault(size, {})[key] = term
        if not groups:
            raise no_two_answers()
        return groups

    def histogram(self, key: str) -> tuple[np.ndarray, np.ndarray, Any]:
        """Return the sums over 0, 1, ... L members, those counts, and L for each."""
        groups = self.groups()
        sums = np.concatenate([group[key] for group in groups.values()])
        counts = np.concatenate([np.arange(size + 1.0) for size in groups])
        sizes = np.array([*groups])
        return sums, counts, sizes.repeat(sizes + 1) if sizes[1:].size else sizes.item()


def per(weights: np.ndarray, top: np.ndarray, bottom: Any) -> Any:
    """Return ``weights @ (top / bottom)``, dividing only once if bottom is a scalar."""
    return weights @ (top / bottom) if np.ndim(bottom) else weights @ top / bottom


class RightCounts(ByRow):
    """The weight of the rows on which 0, 1, ... L members are right."""

    name, output, needs_y_true = "right_counts", "oracle", True

    @staticmethod
    def terms(chunk: Chunk) -> Sums:
        right = chunk.n_members - chunk.rows.wrong.sum(axis=1, dtype=np.int32)
        return {"rows": np.bincount(right, chunk.row_weights, chunk.n_members + 1)}

    def read(self) -> tuple[Any, ...]:
        if "rows" in self.sums:  # fast path, as a search calls this for every candidate
            rows, L = self.sums["rows"], self.n_members
            return rows / rows.sum(), np.arange(L + 1.0), L
        rows, right, L = self.histogram("rows")
        return rows / rows.sum(), right, L


class Overlap(Statistic):
    """The number of rows that are unmasked for both members of a pair."""

    name = "overlap"

    @staticmethod
    def prepare(chunk: Chunk) -> Sums:
        return {"rows": Count(chunk.valid_bits, chunk.valid_bits, None)}


class Formula(NamedTuple):
    """A function of a statistic, its value where it is not finite, and its range."""

    statistic: type[Statistic]
    function: Callable[..., Any]
    otherwise: Callable[..., Any] | float = np.nan
    range: tuple[float, float] = (-np.inf, np.inf)

    @property
    def pairwise(self) -> bool:
        return self.statistic.read_pairs is not Statistic.read_pairs

    def apply(self, arguments: tuple[Any, ...], undefined: str) -> Any:
        with np.errstate(all="ignore"):
            values = self.function(*arguments)
        defined = np.isfinite(values)
        if not defined.all():
            fill = np.nan if undefined == "nan" else self.otherwise
            fill = fill(*arguments) if callable(fill) else fill
            values = np.where(defined, values, fill)
        values = np.clip(values, *self.range)  # against rounding
        return values.mean(axis=0) if values.ndim == 3 else values  # over classes

    def value(
        self, sums: Statistic, undefined: str = "convention", n_jobs: int | None = None
    ) -> float:
        """Return the value for the whole ensemble: if pairwise, the mean over pairs."""
        if not self.pairwise:
            return float(self.apply(sums.read(), undefined))

        n_pairs, overlap = math.comb(sums.n_members, 2), sums.overlap
        if overlap is not None and not (n_pairs := np.triu(overlap > 0, 1).sum()):
            raise no_two_answers()

        def total(i: slice, j: slice) -> float:
            return np.triu(self._strip(sums, i, j, undefined, 0), 1).sum()

        totals = over_pairs(total, sums.n_members, n_jobs)
        return float(np.clip(sum(totals) / n_pairs, *self.range))

    def _strip(
        self, sums: Statistic, i: slice, j: slice, undefined: str, apart: float
    ) -> np.ndarray:
        """Return some pairs' values, with ``apart`` for those that share no row."""
        if sums.overlap is None:
            return self.apply(sums.read_pairs(i, j), undefined)
        with np.errstate(invalid="ignore", divide="ignore"):
            values = self.apply(sums.read_pairs(i, j), undefined)
        return np.where(sums.overlap[i, j] > 0, values, apart)

    def matrix(self, sums: Statistic, undefined: str, n_jobs: int | None) -> np.ndarray:
        """Return the value for each pair.

        The internal option ``undefined="strangers"`` gives NaN only for pairs that have
        no row in common.
        """
        if undefined == "convention":
            check_overlap(sums)
        matrix = np.empty((sums.n_members,) * 2)

        def fill(i: slice, j: slice) -> None:
            values = self._strip(sums, i, j, undefined, np.nan)
            mirror(matrix, i, j, values, values)

        over_pairs(fill, sums.n_members, n_jobs)
        return matrix


def count(rows: Predictions | Table, kind: type[Statistic], n_jobs: int | None) -> Any:
    """Return one statistic of a whole input, after the checks that need all of it."""
    sums, overlap = (k(rows.values.shape[1]) for k in (kind, Overlap))
    wanted = [sums] if rows.mask is None or isinstance(sums, ByRow) else [sums, overlap]
    if isinstance(rows, Table):
        add_rows(rows, wanted, n_jobs)
        rows.check_labels()
    elif kind.output == "proba" and rows.kind != "proba":
        for part in prediction_batches(rows.n_samples, rows.n_members * rows.n_classes):
            add_rows(replace(rows.take(part), values=rows.proba(part)), wanted, n_jobs)
    else:
        votes = kind.output != "proba" and rows.kind == "proba"
        add_rows(replace(rows, values=rows.codes) if votes else rows, wanted, n_jobs)
    sums.overlap = overlap.sums.get("rows")
    return sums


def check_overlap(sums: Statistic) -> None:
    """Refuse a pair of members with no row in common."""
    for i, shared in enumerate([] if sums.overlap is None else sums.overlap[:-1]):
        if not shared[i + 1 :].all():
            raise no_common_row(i, i + 1 + shared[i + 1 :].argmin())


def add_rows(
    rows: Predictions | Table, statistics: list[Statistic], n_jobs: int | None
) -> None:
    """Add the rows to each statistic, in one pass."""
    check_sums(rows.sample_weight)

    def read(part: slice) -> list[Any]:
        chunk = Chunk(rows.take(part))
        return [sums.prepare(chunk) for sums in statistics if chunk.outputs.size]

    slices, step = row_chunks(rows.values), effective_n_jobs(n_jobs)
    if step > 1:  # starting threads takes time, so give each round plenty to do
        # Until it is counted, a chunk is held as bits, or else at about its original
        # size.
        bits = statistics[0].output in ("oracle", "label") and rows.mask is None
        cells = 2 * BATCH if bits else BATCH // 4
        step = max(step, min(64, cells // rows.values[slices[0]].size))
    for start in range(0, len(slices), step):
        terms = filter(None, run_threads(read, slices[start : start + step], n_jobs))
        for sums, parts in zip(statistics, zip(*terms, strict=True), strict=False):
            sums.add(list(parts), n_jobs)


def row_chunks(values: np.ndarray) -> list[slice]:
    """Split rows into whole blocks of bits, or smaller if ``working_memory`` is low."""
    cells, fewest = _CHUNK_OF_REALS if values.ndim == 3 else _CHUNK_OF_LABELS
    n_rows = np.clip(cells // values[0].size // BLOCK * BLOCK, fewest, _MOST_ROWS)
    row_bytes = values[0].size * (8 if values.ndim == 3 else 1)
    return batches(len(values), row_bytes, int(n_rows) * row_bytes)


def prediction_batches(n_rows: int, row_cells: int) -> list[slice]:
    """Split rows into batches large enough to amortise the call to each member."""
    return batches(n_rows, min(8 * row_cells, BATCH // 2048))


def check_sums(weights: np.ndarray | None) -> None:
    """Reject weights so large that sums of their products would overflow."""
    if weights is not None and weights.max() > 1e250:
        raise ValueError("sample_weight is too large to sum. Divide it by its maximum.")


def no_common_row(i: int, j: int) -> ValueError:
    return ValueError(
        f"Members {i} and {j} have no row in common under mask (rows of weight zero do "
        "not count). Use more rows, smaller bootstrap samples, or a held-out set. To "
        'get NaN for such pairs, call pairwise_diversity with undefined="nan".'
    )


def no_two_answers() -> ValueError:
    return ValueError(
        "No row has answers from two members under mask (rows of weight zero do not "
        "count), so there is nothing to compare. The mask must be True where a member "
        "made a prediction."
    )


def over_pairs(
    function: Callable[[slice, slice], Any], n_members: int, n_jobs: int | None
) -> list[Any]:
    """Call ``function(i, j)`` on strips that cover the pairs with j >= i."""
    step = max(4, 2**16 // n_members)
    return run_threads(
        lambda start: function(slice(start, start + step), slice(start, None)),
        range(0, n_members, step),
        n_jobs,
    )


def mirror(
    table: np.ndarray, i: slice, j: slice, upper: np.ndarray, lower: np.ndarray
) -> None:
    """Write a strip at (i, j) and another, transposed, at (j, i)."""
    table[j, i] = lower.T
    strip, n = table[i, j], len(upper)
    strip[:, n:] = upper[:, n:]
    np.copyto(strip[:, :n], upper[:, :n], where=~np.tri(n, k=-1, dtype=bool))


def rescaled(counts: tuple[Any, ...], size: float) -> tuple[Any, ...]:
    """Scale counts exactly to near 1, so that their products cannot overflow."""
    return tuple(np.ldexp(count, -math.frexp(size)[1]) for count in counts)
