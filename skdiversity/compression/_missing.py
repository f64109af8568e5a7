"""Probe how a teacher handles missing values and categories that are not in X.

Most teachers treat a missing number as some fixed value: zero in LightGBM, an extreme
in XGBoost and CatBoost, or the mean after an imputer. The student then imputes the same
value, which costs no bytes. Any other rule, and every rule for categories, is learnt
from synthetic rows.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skdiversity._core.validation import take_rows
from skdiversity._synthetic import with_blanks, with_cells, with_stored
from skdiversity.tree._shared import CATEGORY, Columns

Ask = Callable[[Any], np.ndarray]

_PROBE_CELLS, _FEWEST_ROWS, _MOST_ROWS = 4096, 8, 64
_N_QUANTILES = 64
# Limits on the mean squared error of an imputed value, as fractions of the variance of
# the teacher's predictions.
_CLOSE, _TOO_FAR = 0.001, 0.04


class MissingRules(NamedTuple):
    """How a student handles missing values and categories that are not in X.

    ``stand_ins`` has the imputed value for each used column, or NaN if each split must
    learn a direction for missing values. ``taught`` has one row for each case that
    synthetic rows must include: the column, and 1 for an unseen category or 0 for a
    missing value. ``lowest`` is a regressor's lowest prediction on a sample of rows
    with such values.
    """

    stand_ins: np.ndarray
    taught: np.ndarray
    lowest: float


def try_asking(ask: Ask, make_rows: Callable[..., Any], *arguments: Any) -> Any:
    """Return the teacher's predictions on probe rows, or None if it fails on them."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        # They would concern probe rows, not the user's.
        warnings.simplefilter("ignore")
        try:
            answers = ask(make_rows(*arguments))
        except MemoryError:
            raise
        except Exception:  # Each library has its own errors.
            return None
    return answers if np.isfinite(answers).all() else None


def absent_is_missing(ask: Ask, X: Any, used: np.ndarray) -> bool:
    """Return whether implicit sparse entries differ from zeros, as in XGBoost."""
    count = min(_MOST_ROWS * len(used), _PROBE_CELLS // 4)
    if not count:
        return False
    rows = take_rows(X, np.random.default_rng(0).integers(X.shape[0], size=count))
    if not sparse.issparse(rows):
        if (rows := np.asarray(rows)).dtype.kind not in "biuf":
            return False
        rows = sparse.csr_matrix(rows.astype(float))
    positions = np.resize(used, count)
    absent = try_asking(ask, with_stored, rows, positions, None)
    if absent is None:
        return False
    stored = try_asking(ask, with_stored, rows, positions, np.zeros(count, rows.dtype))
    return stored is not None and not np.allclose(absent, stored, 1e-5, 0)


@dataclass
class MissingProbe:
    """Probe the teacher on X, whose used ``columns`` are encoded in ``values``.

    ``variance`` is the variance of the teacher's predictions, and ``batch`` is the
    maximum number of rows per call to the teacher.
    """

    ask: Ask
    X: Any
    values: np.ndarray
    columns: Columns
    variance: float
    batch: int
    is_regression: bool

    def __post_init__(self) -> None:
        self.positions = np.array(list(self.columns.read))
        count = np.clip(_PROBE_CELLS // len(self.positions), _FEWEST_ROWS, _MOST_ROWS)
        self.rows = np.random.default_rng(0).permutation(len(self.values))[:count]

    def rules(self) -> MissingRules:
        """Return the teacher's rules, imputing the median where it raises an error."""
        named = np.array([c.kind == CATEGORY for c in self.columns.read.values()])
        complete = ~np.isnan(self.values).any(axis=0)
        stand_ins = np.full(len(named), np.nan)
        for feature in np.flatnonzero(complete & ~named):
            stand_ins[feature] = _median(self.values[:, feature])

        features, unseen = np.nonzero(np.column_stack([complete, named]))
        accepted = self._accepted(self.positions[features], unseen == 1)
        numbers = features[accepted & ~named[features]]
        numbers = numbers[np.isfinite(self.values).any(axis=0)[numbers]]
        if len(numbers):
            stand_ins[numbers] = self._stand_ins(numbers, stand_ins[numbers])
        taught = accepted & np.isnan(stand_ins[features])
        cells = np.column_stack([self.positions[features], unseen])
        return MissingRules(stand_ins, cells[taught], self._lowest(cells[accepted]))

    def _lowest(self, cells: np.ndarray) -> float:
        """Return a regressor's lowest prediction on rows with each of these cells."""
        if not (self.is_regression and len(cells)):
            return np.inf
        positions, unseen = np.tile(cells, (len(self.rows), 1))[: self.batch].T
        X = take_rows(self.X, np.repeat(self.rows, len(cells))[: self.batch])
        answers = try_asking(self.ask, with_blanks, X, positions, unseen == 1)
        return np.inf if answers is None else float(answers.min())

    def _accepted(self, positions: np.ndarray, unseen: np.ndarray) -> np.ndarray:
        """Return which of these missing or unseen values the teacher accepts."""

        def takes(which: Any) -> bool:
            X = take_rows(self.X, np.resize(self.rows, len(which)))
            cells = positions[which], unseen[which]
            return try_asking(self.ask, with_blanks, X, *cells) is not None

        each = np.arange(len(positions))
        if not len(each) or takes(each):
            return np.full(len(each), True)
        return np.array([takes([one]) for one in each])

    def _stand_ins(self, features: np.ndarray, medians: np.ndarray) -> np.ndarray:
        """Return the imputed values that best reproduce the teacher, or NaN if none."""
        pairs = [_candidates(self.values[:, feature]) for feature in features]
        numbers, donors = map(np.array, zip(*pairs, strict=True))
        wanted, each = self._answers(features, None), np.arange(len(features))
        errors = np.full(numbers.shape, np.inf)

        def measure(which: np.ndarray, places: Any) -> None:
            answers = self._answers(features[which], donors[which, places])
            found = ((answers - wanted[which]) ** 2).sum(axis=2).mean(axis=1)
            errors[which, places] = np.where(np.isnan(found), np.inf, found)

        # A library uses one rule for all columns, so apply it to those with too little
        # effect to decide alone.
        usual = [_N_QUANTILES // 2, -2, -1, 0, _N_QUANTILES]
        for place in usual:
            measure(each, place)
        totals = errors[:, usual].sum(axis=0)
        default = usual[totals.argmin() if totals.min() < totals[0] / 10 else 0]
        if len(far := each[errors.min(axis=1) > _CLOSE * self.variance]):
            for eighths in (1, 2, 3, 5, 6, 7):
                measure(far, eighths * _N_QUANTILES // 8)
            for step in (4, -4, 2, -2, 1, -1):
                best = errors[far, : _N_QUANTILES + 1].argmin(axis=1)
                measure(far, (best + step).clip(0, _N_QUANTILES))
        is_better = errors.min(axis=1) < errors[:, default] / 2
        chosen = np.where(is_better, errors.argmin(axis=1), default)
        is_close = errors[each, chosen] <= _TOO_FAR * self.variance
        found = np.where(is_close, numbers[each, chosen], np.nan)
        return np.where(np.isnan(wanted).any(axis=(1, 2)), medians, found)

    def _answers(self, features: np.ndarray, donors: np.ndarray | None) -> np.ndarray:
        """Predict with each feature in turn copied from its donor row, or missing.

        The shape is (n_features, n_rows, n_outputs), with NaN where the teacher fails.
        """
        n_rows, parts = len(self.rows), []
        for start in range(0, len(features), step := max(1, self.batch // n_rows)):
            own = slice(start, start + step)
            positions = np.repeat(self.positions[features[own]], n_rows)
            rows = np.resize(self.rows, len(positions))
            if donors is None:
                cells = take_rows(self.X, rows), positions, np.zeros(len(rows), bool)
                answers = try_asking(self.ask, with_blanks, *cells)
            else:
                cells = rows, positions, np.repeat(donors[own], n_rows)
                answers = try_asking(self.ask, with_cells, self.X, *cells)
            refused = np.full((len(rows), 1), np.nan)
            parts.append(refused if answers is None else answers)
        width = max(part.shape[1] for part in parts)
        parts = [np.broadcast_to(part, (len(part), width)) for part in parts]
        return np.vstack(parts).reshape(len(features), n_rows, width)


def _median(values: np.ndarray) -> float:
    finite = np.sort(values[np.isfinite(values)])
    return float(finite[len(finite) // 2]) if len(finite) else 0.0


def _candidates(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a column's quantiles, zero and its mean, and the rows nearest to those."""
    rows = np.flatnonzero(np.isfinite(values))
    rows = rows[np.argsort(values[rows], kind="stable")]
    finite = values[rows].astype(float)
    places = (np.arange(_N_QUANTILES + 1) * len(rows) // _N_QUANTILES).clip(
        max=len(rows) - 1
    )
    others = [0.0, (finite / len(finite)).sum()]
    nearest = [np.abs(finite / 2 - number / 2).argmin() for number in others]
    return np.append(finite[places], others), rows[np.append(places, nearest)]
