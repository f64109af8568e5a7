"""Encode columns as floats: categories as codes, times as seconds, missing as NaN."""

import datetime
import zlib
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from skdiversity.tree._model.spelling import normalize, parses, spell, spells_number

NUMBER, CATEGORY, TIME, UTC_TIME, DURATION, TIME_OF_DAY = range(6)
KINDS = (
    "numbers",
    "categories",
    "times without a time zone",
    "times with a time zone",
    "durations",
    "times of day",
)
UNSEEN = -1
_FEW_CELLS = 1000  # below this many strings, Python is faster than polars' overhead


class Column(NamedTuple):
    """How a column is encoded. A category's code is its index in ``categories``."""

    name: str | None
    kind: int = NUMBER
    categories: tuple[str, ...] = ()


@dataclass(eq=False)
class Columns:
    """The input columns of a model, and the encoding of those that it uses.

    ``fingerprint`` is a hash of all the column names in order, or None if X had none.
    ``read`` maps the positions of the used columns, in ascending order, to their
    Column. If ``lenient``, categories are also matched by their normalised text.
    ``absent_is_missing`` means that the implicit entries of a sparse matrix are missing
    values instead of zeros.
    """

    n_features: int
    fingerprint: int | None
    read: dict[int, Column]
    lenient: bool = False
    absent_is_missing: bool = False

    def __post_init__(self) -> None:
        self._positions = np.array(list(self.read), np.int64)
        self._only_numbers = all(c.kind == NUMBER for c in self.read.values())

    @classmethod
    def from_data(cls, X: Any) -> "Columns":
        """Find the kind and the categories of every column of X."""
        X = as_table(X)
        n_features, names = X.shape[1], _names(X)
        if not _is_frame(X) and X.dtype.kind in "biuf":
            return cls(n_features, None, dict.fromkeys(range(n_features), Column(None)))
        unique = names if names and len(set(names)) == n_features else None
        read = {}
        for j in range(n_features):
            kind, _, levels = _read_column(X, j)
            categories = tuple(sorted(set(map(spell, levels))))
            read[j] = Column(unique[j] if unique else None, kind, categories)
        return cls(n_features, _fingerprint(names) if names else None, read)

    def subset(self, positions: Iterable[int]) -> "Columns":
        """Return the same columns, of which only some are read."""
        read = {int(j): self.read[j] for j in sorted(positions)}
        return replace(self, read=read)

    def without_rare(self, tables: list[Any], least: int) -> "Columns":
        """Return these columns without the categories of fewer than ``least`` rows."""
        read = dict(self.read)
        for j, column in self.read.items():
            if column.kind == CATEGORY:
                codes = np.concatenate([self.subset([j]).encode(X) for X in tables])
                found, counts = np.unique(codes[codes >= 0], return_counts=True)
                common = (column.categories[int(c)] for c in found[counts >= least])
                read[j] = column._replace(categories=tuple(common))
        return replace(self, read=read)

    def describe(self, position: int) -> str:
        """Return a column's name for a message, or failing that its position."""
        name = self.read[position].name
        return f"column {position if name is None else repr(name)}"

    def encode(self, X: Any) -> np.ndarray:
        """Return dense floats, with a column for each one that is read."""
        table, positions = self.locate(as_table(X))
        in_place = np.array_equal(positions, np.arange(table.shape[1]))
        return table if in_place else table[:, positions]

    def locate(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return X as floats, avoiding a copy if possible, and the used positions."""
        positions = self._match(X)
        if issparse(X):
            stored, positions = X[:, positions], np.arange(len(positions))
            X = stored.toarray()
            if self.absent_is_missing:
                absent, cells = np.full(X.shape, True), stored.tocoo()
                absent[cells.row, cells.col] = False
                X = np.where(absent, np.nan, X)
        if self._only_numbers:
            if _is_pandas(X) and all(map(_is_plain, set(X.dtypes))):
                if 2 * len(positions) < X.shape[1]:
                    X, positions = X.iloc[:, positions], np.arange(len(positions))
                return X.to_numpy(np.float64), positions
            if isinstance(X, np.ndarray) and X.dtype in (np.float64, np.float32):
                return X, positions
            if isinstance(X, np.ndarray) and _is_plain(X.dtype):
                return X[:, positions].astype(np.float64), np.arange(len(positions))
        table = np.empty((X.shape[0], len(positions)), order="F")
        for place, (ours, theirs) in enumerate(zip(self.read, positions, strict=True)):
            found = _read_column(X, int(theirs), self.read[ours].kind == CATEGORY)
            table[:, place] = self._code(ours, *found)
        return table, np.arange(len(positions))

    def _match(self, X: Any) -> np.ndarray:
        """Return the position in X of each column that is read."""
        names = None if self.fingerprint is None else _names(X)
        if names and _fingerprint(names) != self.fingerprint:
            wanted = [column.name for column in self.read.values()]
            if None in wanted:
                raise ValueError(
                    "The names or the order of X's columns are not those that the "
                    f"model was fitted on. Pass the same {self.n_features} columns in "
                    "the same order."
                )
            counts = Counter(names)
            if wrong := [name for name in wanted if counts[str(name)] != 1]:
                raise ValueError(
                    f"X lacks or repeats these columns: {wrong[:10]}. Pass each column "
                    "that the model was fitted on exactly once."
                )
            places = {name: place for place, name in enumerate(names)}
            return np.array([places[str(name)] for name in wanted], np.int64)
        if X.shape[1] != self.n_features:
            raise ValueError(
                f"X has {X.shape[1]} features, but CompactModel is expecting "
                f"{self.n_features} features as input. Pass the columns that it was "
                "fitted on, in the same order."
            )
        return self._positions

    @cached_property
    def _codes(self) -> dict[int, dict[str, int]]:
        return {
            j: {text: code for code, text in enumerate(column.categories)}
            for j, column in self.read.items()
            if column.kind == CATEGORY
        }

    @cached_property
    def spellings(self) -> dict[int, dict[str, list[int]]]:
        """For each column of categories, the codes that have each normalized text."""
        found: dict[int, dict[str, list[int]]] = {j: {} for j in self._codes}
        for j, codes in self._codes.items():
            for text, code in codes.items():
                found[j].setdefault(normalize(text), []).append(code)
        return found

    def _find(self, j: int, text: str) -> int:
        """Return a category's code. An ambiguous spelling is treated as unseen."""
        code = self._codes[j].get(text, UNSEEN)
        if code == UNSEEN and self.lenient:
            alike = self.spellings[j].get(normalize(text), ())
            return alike[0] if len(alike) == 1 else UNSEEN
        return code

    def _check_numbers(self, j: int, numbers: list) -> None:
        """Raise an error if a number matches several categories, like "01" and "1"."""
        for number in map(spell, numbers):
            if len(alike := self.spellings[j].get(number, ())) > 1:
                texts = [self.read[j].categories[code] for code in alike]
                raise ValueError(
                    f"In X, {self.describe(j)} holds numbers, and {number} could be "
                    f"any of the categories {texts}, which differ in zeros or spaces. "
                    "Read the column as text."
                )

    def _code(self, j: int, kind: int, values: np.ndarray, levels: list) -> np.ndarray:
        """Encode the output of ``_read_column`` as the model's column ``j``."""
        expected, categories = self.read[j][1:]
        if expected == CATEGORY and kind == NUMBER:
            # Numeric categories easily lose their dtype, so accept numbers for them.
            # But numbers in place of words are probably codes from another encoder, and
            # would all be silently treated as unseen.
            texts = self.spellings[j] if self.lenient else categories
            if not texts or any(map(spells_number, texts)):
                kind, (values, levels) = CATEGORY, _factorize(values.tolist())
                if self.lenient:
                    self._check_numbers(j, levels)
        elif expected == NUMBER and kind == CATEGORY and all(map(parses, levels)):
            return np.array([*map(float, levels), np.nan])[values]
        if kind == expected == CATEGORY:
            codes = [self._find(j, spell(level)) for level in levels]
            return np.array([*codes, np.nan])[values]
        if kind == expected:
            return values
        if (values < 0 if kind == CATEGORY else np.isnan(values)).all():
            return np.full(len(values), np.nan)
        raise ValueError(
            f"In X, {self.describe(j)} holds {KINDS[kind]}, but the model was fitted "
            f"on {KINDS[expected]} in that column. Pass it with the same type as in "
            "fit."
        )


def as_table(X: Any) -> Any:
    """Return X as a frame, a CSR matrix or an array, of two dimensions."""
    if issparse(X):
        X = X.tocsr()
    elif isinstance(X, np.ma.MaskedArray):
        X = np.array(X.tolist(), object)  # None where it is masked
    elif not _is_frame(X):
        rows, X = X, np.asarray(X)
        if X.dtype.kind in "US" and not isinstance(rows, np.ndarray):
            X = np.array(rows, object)  # or numbers mixed with strings become strings
    if len(X.shape) != 2:
        raise ValueError(
            f"Expected a 2D array or a DataFrame, but X has shape {X.shape}. Reshape "
            "your data to one row per sample and one column per feature. For a single "
            "sample, pass [row] or frame.iloc[[i]]."
        )
    return X


def _is_pandas(X: Any) -> bool:
    return hasattr(X, "iloc") and hasattr(X, "columns")


def _is_frame(X: Any) -> bool:
    return _is_pandas(X) or hasattr(X, "to_series")


def _is_plain(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def _names(X: Any) -> list[str] | None:
    """Return the column names, unless none of them is text."""
    if not _is_frame(X):
        return None
    names = X.columns.tolist() if _is_pandas(X) else X.columns
    return list(map(str, names)) if any(isinstance(n, str) for n in names) else None


def _fingerprint(names: list[str]) -> int:
    return zlib.crc32("\0".join(names).encode(errors="surrogatepass"))


def _read_column(X: Any, j: int, named: bool = False) -> tuple[int, np.ndarray, list]:
    """Return a column's kind, its values, and its distinct categories if it has any.

    For CATEGORY, the values are indices into the categories, with -1 for missing. If
    ``named``, categories are expected, and times of day and periods are read as
    categories, because older models store them as text.
    """
    if _is_pandas(X):
        return _read_pandas(X.iloc[:, j], named)
    if _is_frame(X):
        return _read_polars(X.to_series(j), named)
    return _read_array(X[:, j], named)


def _read_pandas(column: Any, named: bool) -> tuple[int, np.ndarray, list]:
    dtype = column.dtype
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return _read_array(column.to_numpy())
    if dtype.kind in "biuf":
        return NUMBER, column.to_numpy(np.float64, na_value=np.nan), []
    if getattr(dtype, "tz", None) is not None:
        return UTC_TIME, _read_array(column.dt.tz_convert(None).to_numpy())[1], []
    try:
        indices, levels = column.factorize()
    except TypeError as error:
        raise TypeError(
            f"In X, column {column.name!r} must hold strings, numbers or times: "
            f"{error}. Drop it, or convert it to one of these types."
        ) from error
    if dtype.name == "category":
        return CATEGORY, indices, levels.tolist()
    return _read_objects(indices, levels.tolist(), named)


def _read_polars(column: Any, named: bool) -> tuple[int, np.ndarray, list]:
    import polars as pl

    dtype = column.dtype
    if dtype.is_numeric() or dtype == pl.Boolean:
        return NUMBER, column.cast(pl.Float64).to_numpy(), []
    if dtype in (pl.Date, pl.Datetime, pl.Duration):
        kind, seconds, _ = _read_array(column.to_numpy())  # in UTC, if it has a zone
        return UTC_TIME if getattr(dtype, "time_zone", None) else kind, seconds, []
    if dtype == pl.Time and not named:
        return TIME_OF_DAY, column.cast(pl.Int64).to_numpy() // 1000 / 1e6, []
    if len(column) > _FEW_CELLS and dtype in (pl.String, pl.Categorical, pl.Enum):
        text = column.cast(pl.String)
        levels = text.drop_nulls().unique()
        indices = text.cast(pl.Enum(levels)).to_physical().cast(pl.Int64).fill_null(-1)
        return CATEGORY, indices.to_numpy(), levels.to_list()
    return _read_objects(*_factorize(column.to_list()), named)


def _read_array(
    values: np.ndarray, named: bool = False
) -> tuple[int, np.ndarray, list]:
    kind, second = values.dtype.kind, np.timedelta64(1, "s")
    if kind in "biuf":
        return NUMBER, values, []
    if kind == "M":
        return TIME, (values - np.datetime64(0, "s")) / second, []
    if kind == "m":
        return DURATION, values / second, []
    return _read_objects(*_factorize(values.tolist()), named)


def _factorize(values: list) -> tuple[np.ndarray, list]:
    """Return each value's index among the distinct values, or -1 if it is missing."""
    try:
        levels = [value for value in dict.fromkeys(values) if not _is_missing(value)]
    except TypeError as error:
        raise TypeError(
            f"In X, each argument must be a string, a number or a time: {error}."
        ) from error
    places = {level: place for place, level in enumerate(levels)}
    return np.array([places.get(value, -1) for value in values], np.intp), levels


def _is_missing(value: Any) -> bool:
    # NaN and NaT are not equal to themselves, and pd.NA == pd.NA returns pd.NA.
    same = value == value
    return value is None or not (isinstance(same, bool | np.bool_) and same)


def _read_objects(
    indices: np.ndarray, levels: list, named: bool
) -> tuple[int, np.ndarray, list]:
    """Read Python objects as numbers or times if they all are, else as categories."""
    if any(isinstance(level, complex) for level in levels):
        raise ValueError("Complex data not supported. Pass real numbers.")
    measured = [_measure(level, named) for level in levels]
    kinds = {kind for kind, _ in measured} or {NUMBER}
    if len(kinds) > 1 or CATEGORY in kinds:
        return CATEGORY, indices, levels
    return kinds.pop(), np.array([*(x for _, x in measured), np.nan])[indices], []


def _measure(value: Any, named: bool = False) -> tuple[int, float]:
    """Return the kind of one value, and its number if it has one."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        kind, seconds, _ = _read_array(np.array([value]))
        return kind, seconds[0]
    if isinstance(value, Real | Decimal | np.bool_):
        return NUMBER, float(value)
    if isinstance(value, datetime.timedelta):
        return DURATION, value.total_seconds()
    if isinstance(value, datetime.datetime) and value.tzinfo is not None:
        return UTC_TIME, value.timestamp()
    if isinstance(value, datetime.date):
        return _measure(np.datetime64(value))
    if isinstance(value, datetime.time) and not named:
        whole = 3600 * value.hour + 60 * value.minute + value.second
        return TIME_OF_DAY, (10**6 * whole + value.microsecond) / 1e6
    if type(value).__name__ == "Period" and not named:  # of pandas
        return _measure(value.start_time.to_datetime64())
    return CATEGORY, np.nan
