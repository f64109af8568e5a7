"""Store class labels in a model's file, preserving their dtype."""

import re

import numpy as np

from skdiversity.tree._format.bits import BitReader, BitWriter, require

_TYPES = re.compile(r"b1|[iu][1248]|f[248]|U|S|[Mm]8\[([YMWDhm]|[mun]?s)\]")
# A NumPy string array allocates the length of the longest label for each one.
_MAX_CHARACTERS = 2**22


def write_labels(out: BitWriter, labels: np.ndarray) -> None:
    """Write the labels, but not how many they are."""
    items = labels.tolist()
    if out.flag(labels.dtype.kind in "OT"):
        labels = np.array(items)
    kind = labels.dtype.kind
    code = kind if kind in "US" else labels.dtype.str[1:]
    if not (
        _TYPES.fullmatch(code)
        and (kind != "U" or all(isinstance(item, str) for item in items))
        and (kind != "f" or np.isfinite(labels).all())
    ):
        raise ValueError(
            f"A compact model cannot store labels such as {items[:3]}. Convert them "
            "all to integers or all to strings."
        )
    out.texts([code])
    if kind in "US":
        out.texts(item.decode("latin-1") if kind == "S" else item for item in items)
    elif kind == "f":
        for item in items:
            out.real(item)
    else:
        last = -1
        for item in (labels.astype(np.int64) if kind in "Mm" else labels).tolist():
            out.signed(item - last - 1)
            last = item


def read_labels(source: BitReader, n_labels: int) -> np.ndarray:
    """Read ``n_labels`` labels; OverflowError if they do not fit their type."""
    objects, (code,) = source.flag(), source.texts(1)
    require(_TYPES.fullmatch(code), "its labels are of an unknown type")
    items: list
    if code in "US":
        items = source.texts(n_labels)
        longest = max(map(len, items))
        require(n_labels * longest <= _MAX_CHARACTERS, "its labels are too long")
        if code == "S":
            items = [item.encode("latin-1") for item in items]
        return np.array(items, object if objects else code)
    if code[0] == "f":
        items = [source.real() for _ in range(n_labels)]
        fits = max(map(abs, items)) <= float(np.finfo(code).max)
    else:
        items = [source.signed()]
        for _ in range(n_labels - 1):
            items.append(items[-1] + 1 + source.signed())
        limits = np.iinfo(code if code[0] in "iu" else np.int64)
        low, high = (0, 1) if code == "b1" else (limits.min, limits.max)
        fits = low <= min(items) and max(items) <= high
    require(fits, "a label does not fit its type")
    labels = np.array(items, code)
    return labels.astype(object) if objects else labels
