"""Contingency tables of labels for all pairs, and their mutual information.

The names of statistics and the keys of their sums are part of the stored format.
"""

from typing import Any

import numpy as np

from skdiversity._core.jit import kernel
from skdiversity._core.labels import code_dtype, recode
from skdiversity._core.memory import BATCH, batches, check_fits
from skdiversity._predictions import lazy
from skdiversity.metrics._bits import Count, add_counts, pack
from skdiversity.metrics._statistics import FEWER_MEMBERS, Chunk, Statistic, Sums

# Up to this many classes, tables are quicker to count on bits than row by row.
_FEW_CLASSES = 12


class Coincidences(Statistic):
    """The tables of all pairs, or the encoded rows while those take less memory.

    The tables have (n_members * n_classes) ** 2 cells, which is often far more than the
    input. Keeping the smaller of the two bounds memory for any number of rows.
    """

    name, output, keeps_rows = "coincidences", "label", True

    @staticmethod
    def prepare(chunk: Chunk) -> Any:
        codes = chunk.outputs.astype(code_dtype(len(chunk.classes) + 1), copy=False)
        if chunk.mask is not None:  # an extra code marks the masked entries
            codes = np.where(chunk.mask, codes, codes.dtype.type(len(chunk.classes)))
        return chunk.classes, codes, chunk.weights

    def add(self, parts: list[Any], n_jobs: int | None) -> None:
        for part in parts:  # one by one, so that results do not depend on batching
            self.sums = self._joined([self.sums, {"rows": [part]}], n_jobs, reuse=True)

    def merged(self, other: Sums) -> Sums:
        return self._joined([self.sums, other], None, reuse=False)

    def _joined(self, both: list[Sums], n_jobs: int | None, reuse: bool) -> Sums:
        rows = [part for sums in both for part in sums.get("rows", [])]
        counted = [sums for sums in both if "tables" in sums]
        lists = [sums.get("classes", []) for sums in both]
        lists += [part[0] for part in both[1].get("rows", [])]
        classes = list(dict.fromkeys(label for labels in lists for label in labels))
        side = self.n_members * len(classes)
        kept = sum(codes.nbytes + 8 * len(codes) for _, codes, _ in rows)
        budget = max(kept, BATCH if len(classes) <= _FEW_CLASSES else 0)
        if not counted and 8 * side**2 > budget:
            return {"classes": classes, "rows": rows}
        if reuse and counted and counted[0]["classes"] == classes:
            tables = counted[0]["tables"]
        else:
            tables = self._aligned(counted, classes)
        for labels, codes, weights in rows:
            bits = _by_class(_in_terms_of(classes, labels, codes), len(classes))
            add_counts(
                [(Count(bits, bits, weights), tables.reshape(side, side))], n_jobs
            )
        return {"classes": classes, "tables": tables}

    def _aligned(self, counted: list[Sums], classes: list[Any]) -> np.ndarray:
        """Sum tables that have different classes into new tables over ``classes``."""
        shape = (self.n_members, len(classes)) * 2
        check_fits(shape, 16, "The label tables of all pairs", FEWER_MEMBERS)
        tables, members = np.zeros(shape), np.arange(self.n_members)
        for sums in counted:
            own = _positions(classes, sums["classes"])[:-1]
            tables[np.ix_(members, own, members, own)] += sums["tables"]
        return tables

    @lazy
    def _rows(self) -> tuple[np.ndarray, np.ndarray]:
        """All the rows kept, as (n_members, n_rows) codes, and their weights."""
        classes, rows = self.sums["classes"], self.sums["rows"]
        check_fits((len(classes),) * 2, 8, "A label table", "Merge rare classes.")
        codes = [_in_terms_of(classes, labels, part).T for labels, part, _ in rows]
        weights = [np.ones(len(part)) if w is None else w for _, part, w in rows]
        return np.ascontiguousarray(np.hstack(codes)), np.concatenate(weights)

    @lazy
    def _bits(self) -> np.ndarray:
        return _by_class(self._rows[0].T, len(self.sums["classes"]))

    def read_pairs(self, i: slice, j: slice) -> tuple[Any, ...]:
        """Return the mutual information of each pair's table."""
        first, second = range(self.n_members)[i], range(self.n_members)[j]
        values = np.zeros((len(first), len(second)))
        for member, row in zip(first, values, strict=True):
            self._read_member(member, row[member - second.start :])
        return (values,)

    def _read_member(self, member: int, values: np.ndarray) -> None:
        """Fill in the values of a member with itself and with each later one."""
        if "tables" in self.sums:
            _from_tables(self.sums["tables"][member, :, member:], values)
            return
        (codes, weights), n_classes = self._rows, len(self.sums["classes"])
        on_bits = n_classes <= _FEW_CLASSES and self._unweighted
        for batch in batches(len(values), len(weights) + n_classes**2):
            part = values[batch]
            others = slice(member + batch.start, member + batch.stop)
            if on_bits:
                _from_tables(self._count_on_bits(member, others), part)
            else:
                _from_rows(codes[member], codes[others], weights, n_classes, part)

    @lazy
    def _unweighted(self) -> bool:
        return all(weights is None for _, _, weights in self.sums["rows"])

    def _count_on_bits(self, member: int, others: slice) -> np.ndarray:
        """Return a member's tables, as (n_classes, n_others, n_classes)."""
        n = len(self.sums["classes"])
        left = self._bits[:, member * n : (member + 1) * n].copy()
        right = self._bits[:, others.start * n : others.stop * n].copy()
        tables = np.zeros((n, right.shape[1]))
        add_counts([(Count(left, right, None, full=True), tables)], 1)
        return tables.reshape(n, -1, n)


def _by_class(codes: np.ndarray, n_classes: int) -> np.ndarray:
    """Pack, for each member and class, the rows where it predicts that class."""
    bits = np.stack([pack(codes == k) for k in range(n_classes)], axis=2)
    return bits.reshape(len(bits), -1)


def _positions(classes: list[Any], labels: list[Any]) -> np.ndarray:
    """Return the indices of ``labels`` in ``classes``, then the code for masked."""
    index = {label: code for code, label in enumerate(classes)}
    return np.array([*map(index.get, labels), len(index)], code_dtype(len(index) + 1))


def _in_terms_of(
    classes: list[Any], labels: list[Any], codes: np.ndarray
) -> np.ndarray:
    return recode(codes, _positions(classes, labels))


@kernel
def _information(table: np.ndarray) -> float:
    n_classes = len(table)
    rows, columns = np.zeros(n_classes), np.zeros(n_classes)
    for a in range(n_classes):
        for b in range(n_classes):
            rows[a] += table[a, b]
            columns[b] += table[a, b]
    n, total = rows.sum(), 0.0
    for a in range(n_classes):
        for b in range(n_classes):
            cell = table[a, b]
            if cell > 1e-300 * n:
                total += cell * np.log(max(cell / rows[a] * (n / columns[b]), 1e-300))
    return total / n


@kernel
def _from_tables(tables: np.ndarray, values: np.ndarray) -> None:
    for k in range(len(values)):
        values[k] = _information(tables[:, k])


@kernel
def _from_rows(
    first: np.ndarray,
    others: np.ndarray,
    weights: np.ndarray,
    n_classes: int,
    values: np.ndarray,
) -> None:
    table = np.empty((n_classes + 1, n_classes + 1))
    for k in range(len(others)):
        table[:] = 0
        for row in range(len(first)):
            table[first[row], others[k, row]] += weights[row]
        values[k] = _information(table[:-1, :-1])
