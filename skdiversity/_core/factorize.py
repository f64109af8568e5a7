"""Turn labels of any type and shape into codes and sorted classes, quickly."""

import math
from numbers import Real
from typing import Any

import numpy as np

from skdiversity._core.memory import row_slices

_SAMPLE_CELLS = 2**11
_CACHED_CELLS = 2**13
_BLOCK_CELLS = 2**18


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
    quick = values.size > 4 * _SAMPLE_CELLS and kind != "T"
    codes, classes = (_factorize_by_hash if quick else _factorize_all)(
        values.ravel(), name
    )
    return codes.reshape(values.shape), classes


def _factorize_run(values: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Factorize the usual labels, a short run of integers with few gaps, by a cast."""
    seen = np.unique(_sample(values))
    low, size = int(seen[0]), int(seen[-1]) - int(seen[0]) + 1
    if size > min(256, len(seen) + 8):
        return None
    codes = np.empty(values.shape, np.uint8)
    for rows in row_slices(len(values), values.size // len(values), _BLOCK_CELLS):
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


def _factorize_by_hash(values: np.ndarray, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Look values up by their bytes in a sample; factorize only it and the misses.

    The bytes of an object are its address, which most copies of a label share.
    """
    size = values.itemsize
    raw = (
        np.frombuffer(values.tobytes(), np.uint8) if values.dtype == object else values
    )
    sample = _sample(values)
    _, first = np.unique(_sample(raw.view(f"V{size}")), return_index=True)
    words = raw.view(f"u{math.gcd(size, 8)}").reshape(len(values), -1)
    examples = sample[first]
    known = words[first * _sample_step(values)]
    columns: list[int] = []
    distinct = 1
    for column in range(words.shape[1]):  # hash only words that tell labels apart
        if distinct < len(known):
            gained = len(np.unique(_hash(known, [*columns, column])))
            if gained > distinct:
                columns, distinct = [*columns, column], gained
    table = np.zeros(2**16, np.intp)
    table[_hash(known, columns)] = np.arange(len(known))
    guesses, misses = np.empty(len(values), code_dtype(len(known))), [first[:0]]
    for start in range(0, len(values), _CACHED_CELLS):
        part = words[start : start + _CACHED_CELLS]
        guess = table.take(_hash(part, columns))
        guesses[start : start + _CACHED_CELLS] = guess
        if (wrong := known.take(guess, axis=0) != part).any():
            misses.append(start + np.flatnonzero(wrong.any(axis=1)))
    missed = np.concatenate(misses)
    found, classes = _factorize_all(
        np.concatenate([examples, values[missed]], dtype=values.dtype), name
    )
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


def _factorize_all(values: np.ndarray, name: str) -> tuple[np.ndarray, np.ndarray]:
    if values.dtype.kind in "OT":
        return _factorize_objects(values, name)
    if values.dtype.kind in "fmM" and np.isnan(values).any():
        raise missing_error(name)
    if values.dtype.kind == "f":
        _check_whole(values, name)
    classes, codes = np.unique(values, return_inverse=True)
    return codes.astype(code_dtype(len(classes))), classes


def _factorize_objects(values: np.ndarray, name: str) -> tuple[np.ndarray, np.ndarray]:
    items = values.tolist()
    try:
        distinct = list(set(items))
    except TypeError as error:
        raise ValueError(
            f"{name} is ragged or holds containers ({error}). Put one label per cell."
        ) from error
    if any(map(is_missing, distinct)):
        raise missing_error(name)
    families = {family(item) for item in distinct}
    if len(families) > 1:
        raise mixed_error(name, families)
    try:
        distinct.sort()
    except TypeError as error:
        raise ValueError(
            f"Unknown label type: the values of {name} cannot be sorted ({error}). "
            "Use integers or strings as labels."
        ) from error
    classes = np.fromiter(distinct, object, len(distinct))
    if families == {"numbers"}:
        _check_whole(classes.astype(np.float64), name)
        classes = np.array(distinct)
    index = {item: code for code, item in enumerate(distinct)}
    codes = np.fromiter(
        map(index.__getitem__, items), code_dtype(len(index)), len(items)
    )
    return codes, classes


def recode(codes: np.ndarray, table: np.ndarray) -> np.ndarray:
    """Return ``table[codes]``, at no cost when that changes nothing."""
    if np.array_equal(table, np.arange(len(table))):
        return codes.astype(table.dtype, copy=False)
    return table.take(codes.T).T if codes.flags.f_contiguous else table.take(codes)


def _sample(values: np.ndarray) -> np.ndarray:
    return values.flat[:: _sample_step(values)]


def _sample_step(values: np.ndarray) -> int:
    return values.size // _SAMPLE_CELLS | 1


def _check_whole(values: np.ndarray, name: str) -> None:
    if np.isinf(values).any():
        raise ValueError(f"Input {name} contains infinity, which is not a class label.")
    if (values != np.rint(values)).any():
        raise ValueError(
            f"Unknown label type: continuous. {name} holds fractional values where "
            "class labels are expected. Pass classes, not scores or real targets."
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


def missing_error(name: str) -> ValueError:
    return ValueError(
        f"Input {name} contains NaN or other missing labels. Drop or fill those rows."
    )


def mixed_error(name: str, families: set[str]) -> ValueError:
    return ValueError(
        f"Unknown label type: {name} mixes {' and '.join(sorted(families))}. "
        "Convert all labels to one type."
    )
