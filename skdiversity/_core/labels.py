"""Validation of class labels, and their encoding as integer codes."""

import math
from collections import defaultdict
from itertools import count
from numbers import Real
from typing import Any

import numpy as np
from scipy.sparse import issparse

from skdiversity._core.memory import IN_CACHE, batches

SAMPLE_CELLS = 2**11


def as_labels(y: Any, name: str = "y") -> np.ndarray:
    """Return ``y`` as a 1-d array of class labels of one type, none missing."""
    if y is None:
        raise ValueError(
            f"This call requires {name} to be passed, but the target y is None."
        )
    values = as_array(y, name)
    if values.ndim == 0:
        raise ValueError(
            f"{name} should be a 1d array, one label per row; got {y!r:.60}. Check the "
            "order of the arguments."
        )
    if values.ndim != 1:
        raise ValueError(
            f"{name} should be a 1d array, one label per row; got shape "
            f"{values.shape}. Flatten a single column with ravel()."
        )
    if values.dtype.kind in "biuUS":
        return values
    codes, classes = factorize(values, name)
    # Numbers boxed as objects come back as plain numbers.
    return values if classes.dtype == values.dtype else classes[codes]


def as_classes(labels: Any, name: str = "labels") -> np.ndarray:
    """Return a list of distinct classes as an array, keeping its order."""
    classes = as_labels(labels, name)
    if not 0 < len(classes) == len(set(keys(classes))):
        raise ValueError(
            f"{name} must list each class once; got {show_labels(classes)}."
        )
    return classes


def as_array(values: Any, name: str, *, gaps: bool = False) -> np.ndarray:
    """Convert to an array, without a copy if possible, and without masking bad input.

    With ``gaps``, missing values stay in the array for the caller to handle.
    """
    if hasattr(type(values), "fit"):
        raise TypeError(
            f"{name} is an estimator, but an array is required. To measure a fitted "
            "ensemble, call skdiversity.members.diversity(estimator, X, y)."
        )
    if issparse(values):
        raise ValueError(
            f"{name} is sparse, but dense data is required. Pass {name}.toarray()."
        )
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        if not gaps:
            raise missing_error(name)
        values = values.astype(float if values.dtype.kind == "f" else object)
        values = values.filled(np.nan)
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(
            f"{name} is ragged: its rows differ in length. Give every row one "
            "output from each member."
        ) from error
    if array.dtype.kind in "US" and not hasattr(values, "shape"):
        # numpy silently converts [1, "a"] and ["a", nan] to strings.
        items = np.asarray(values, dtype=object)
        if gaps and len(set(map(type, items.flat))) > 1:
            return items
        factorize(items, name)
    return array


def encode(values: Any, classes: Any, name: str = "y_pred") -> np.ndarray:
    """Return each value's position in ``classes``, in the smallest unsigned type."""
    values, classes = as_array(values, name), np.asarray(classes)
    rows = np.atleast_1d(values)
    codes = np.empty(rows.shape, code_dtype(len(classes)))
    for chunk in batches(len(rows), 8 * rows[:1].size, IN_CACHE):
        local, found = factorize(rows[chunk], name)
        codes[chunk] = recode(local, positions(found, classes, name))
    return codes.reshape(values.shape)


def keys(classes: np.ndarray) -> list[Any]:
    """Return labels as Python values, which compare equal across array types."""
    if classes.dtype.kind in "mM":
        classes = classes.astype(f"{classes.dtype.kind}8[us]")
    return classes.tolist()


def look_up(found: np.ndarray, classes: np.ndarray, missing: int) -> np.ndarray:
    """Return the position in ``classes`` of each label ``found``, or ``missing``."""
    index = {key: code for code, key in enumerate(keys(classes))}
    return np.array([index.get(key, missing) for key in keys(found)], np.intp)


def positions(found: np.ndarray, classes: np.ndarray, name: str) -> np.ndarray:
    """Return the position in ``classes`` of each label ``found`` in ``name``."""
    codes = look_up(found, classes, -1)
    if (codes < 0).any():
        raise ValueError(
            f"{name} contains {show_labels(keys(found[codes < 0]))}, not among the "
            f"known labels {show_labels(classes)}. If these are encoded class indices, "
            "convert them to labels with classes_[codes]."
        )
    return codes.astype(code_dtype(len(classes)))


def union(parts: list[Any], name: str) -> Any:
    """Return the sorted union of sorted arrays of classes, or None if all are None."""
    if len(parts := [part for part in parts if part is not None]) < 2:
        return parts[0] if parts else None
    _common_family([key for part in parts for key in keys(part[:1])], name)
    if {part.dtype.kind for part in parts} >= {"i", "u"}:  # numpy would make floats
        return np.array(sorted({key for part in parts for key in keys(part)}))
    return np.unique(np.concatenate(parts))


def _common_family(labels: list[Any], name: str) -> str:
    """Return the labels' type family; raise for missing labels or mixed types."""
    if any(map(is_missing, labels)):
        raise missing_error(name)
    if len(families := sorted(set(map(family, labels)))) > 1:
        raise ValueError(
            f"Unknown label type: {name} mixes {' and '.join(families)}. "
            "Convert all labels to one type."
        )
    return "".join(families)


def show_labels(labels: Any) -> str:
    shown = ", ".join(map(repr, np.asarray(labels[:6], dtype=object).tolist()))
    return f"[{shown}{', ...' * (len(labels) > 6)}]"


def code_dtype(n_classes: int) -> np.dtype:
    """The smallest unsigned type that holds codes below ``n_classes``."""
    return np.min_scalar_type(max(n_classes - 1, 0))


def factorize(values: np.ndarray, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Validate labels of any shape; return their codes and their sorted classes."""
    if values.ndim > 1 and abs(values.strides[0]) < abs(values.strides[-1]):
        codes, classes = factorize(values.T, name)  # read in the order of memory
        return codes.T, classes
    kind = values.dtype.kind
    if values.size == 0:
        return np.zeros(values.shape, np.uint8), values.ravel()
    if kind in "cV":
        raise ValueError(
            f"Unknown label type: {name} has dtype {values.dtype}. Complex data not "
            "supported: use integers or strings as labels."
        )
    if kind in "biu" and (found := _factorize_run(values)):
        return found
    if kind in "OT":
        codes, classes = _factorize_objects(values.ravel(), name)
    elif values.size > 4 * SAMPLE_CELLS:
        codes, classes = _factorize_by_sample(values.ravel(), name)
    else:
        codes, classes = _factorize_sorted(values.ravel(), name)
    return codes.reshape(values.shape), classes


def _factorize_run(values: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Factorize by casting, in the usual case of nearly consecutive integers."""
    seen = np.unique(_sample(values))
    low, size = int(seen[0]), int(seen[-1]) - int(seen[0]) + 1
    if size > min(256, len(seen) + 8):
        return None
    codes = np.empty(values.shape, np.uint8)
    for rows in batches(len(values), 8 * values[:1].size, IN_CACHE):
        block = values[rows]  # fetched from memory once, for three passes
        if block.min() < seen[0] or block.max() > seen[-1]:
            return None
        codes[rows] = block
    if low:
        codes -= np.uint8(low % 256)  # wraps around, as the cast did
    classes = list(range(low, low + size))
    for label in sorted(set(classes) - set(seen.tolist()), reverse=True):
        if not (codes == label - low).any():  # a gap in the run: close it
            codes -= codes > label - low
            classes.remove(label)
    return codes, np.array(classes, values.dtype)


def _factorize_by_sample(
    values: np.ndarray, name: str
) -> tuple[np.ndarray, np.ndarray]:
    """Look values up among a sample's classes, and sort only those and the misses.

    Sorting or searching all the values takes four to forty times as long.
    """
    known, word = np.unique(_sample(values)), f"u{math.gcd(values.itemsize, 8)}"
    words, known_words = (a.view(word).reshape(len(a), -1) for a in (values, known))
    columns: list[int] = []
    distinct = 1
    for column in range(words.shape[1]):  # hash only words that tell labels apart
        if distinct < len(known):
            gained = len(np.unique(_hash(known_words, [*columns, column])))
            if gained > distinct:
                columns, distinct = [*columns, column], gained
    table = np.zeros(2**16, np.intp)
    table[_hash(known_words, columns)] = np.arange(len(known))
    guesses, misses = np.empty(len(values), code_dtype(len(known))), [table[:0]]
    for part in batches(len(values), 256, IN_CACHE):
        guesses[part] = guess = table.take(_hash(words[part], columns))
        if (wrong := known_words.take(guess, axis=0) != words[part]).any():
            misses.append(part.start + np.flatnonzero(wrong.any(axis=1)))
    missed = np.concatenate(misses)
    rest = np.concatenate([known, values[missed]], dtype=values.dtype)
    found, classes = _factorize_sorted(rest, name)
    codes = recode(guesses, found[: len(known)])
    codes[missed] = found[len(known) :]
    return codes, classes


def _hash(words: np.ndarray, columns: list[int]) -> np.ndarray:
    """Multiplicative hash of each row's ``columns``, to 16 bits."""
    mixed = np.zeros(len(words), np.uint64)
    for column in columns:
        mixed += words[:, column]
        mixed *= np.uint64(0x9E3779B97F4A7C15)
    mixed >>= np.uint64(48)
    return mixed.view(np.int64)


def _factorize_sorted(values: np.ndarray, name: str) -> tuple[np.ndarray, np.ndarray]:
    if values.dtype.kind in "fmM" and np.isnan(values).any():
        raise missing_error(name)
    if values.dtype.kind == "f":
        _check_whole(values, name)
    classes, codes = np.unique(values, return_inverse=True)
    return codes.astype(code_dtype(len(classes))), classes


def _factorize_objects(values: np.ndarray, name: str) -> tuple[np.ndarray, np.ndarray]:
    index: dict[Any, int] = defaultdict(count().__next__)  # in order of appearance
    try:
        codes = np.fromiter(map(index.__getitem__, values), np.intp, len(values))
    except TypeError as error:
        raise ValueError(
            f"{name} is ragged or contains unhashable values such as lists ({error}). "
            "Each element must be a single label."
        ) from error
    kind = _common_family(list(index), name)
    try:
        distinct = sorted(index)
    except TypeError as error:
        raise ValueError(
            f"Unknown label type: the values of {name} cannot be sorted ({error}). "
            "Use integers or strings as labels."
        ) from error
    classes = np.fromiter(distinct, object, len(distinct))
    if kind == "numbers":
        _check_whole(classes.astype(np.float64), name)
        classes = np.array(distinct)
    ranks = np.argsort([index[item] for item in distinct])
    return ranks.astype(code_dtype(len(ranks))).take(codes), classes


def recode(codes: np.ndarray, table: np.ndarray) -> np.ndarray:
    """Return ``table[codes]``, at no cost when that changes nothing."""
    if np.array_equal(table, np.arange(len(table))):
        return codes.astype(table.dtype, copy=False)
    return table.take(codes.T).T if codes.flags.f_contiguous else table.take(codes)


def _sample(values: np.ndarray) -> np.ndarray:
    return values.flat[:: values.size // SAMPLE_CELLS | 1]


def _check_whole(values: np.ndarray, name: str) -> None:
    if np.isinf(values).any():
        raise ValueError(
            f"Input {name} contains infinity, which is not a valid class label. "
            "Drop or relabel those rows."
        )
    if (values != np.rint(values)).any():
        raise ValueError(
            f"Unknown label type: continuous. {name} contains fractional values where "
            "class labels are expected. Pass class labels, not scores. For regression "
            "targets, use a regressor (a selector's default pool is a classifier)."
        )


def family(label: Any) -> str:
    if isinstance(label, Real | np.bool_):
        return "numbers"
    if isinstance(label, str | bytes):
        return "strings" if isinstance(label, str) else "bytes"
    return "dates" if hasattr(label, "toordinal") else type(label).__name__


def is_missing(item: Any) -> bool:
    try:
        return item is None or bool(item != item)
    except TypeError:  # pandas.NA has no truth value
        return True


def are_missing(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind in "OT":
        return np.vectorize(is_missing, [bool])(values)
    return values != values


def missing_error(name: str, what: str = "labels") -> ValueError:
    fix = ' To treat them as abstentions, pass mask="notna" to a measure or to combine.'
    return ValueError(
        f"Input {name} contains NaN or other missing {what}. Drop or fill those rows."
        + fix * (name in ("y_pred", "outputs"))
    )
