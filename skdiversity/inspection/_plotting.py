"""What all plots share. matplotlib is imported only when one is drawn."""

from importlib import import_module
from itertools import product
from typing import Any

import numpy as np

from skdiversity.metrics import Measure

# Okabe and Ito's palette, which readers with any common colour blindness tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
MARKERS = ("o", "s", "^", "D", "v", "P", "X")
# Up to so many members, plots name each one.
FEW_MEMBERS = 12
_RISES = sorted(range(-66, 67, 11), key=abs)
_SERIES = "skdiversity-series"


def require_matplotlib() -> Any:
    """Return matplotlib, or say how to get it."""
    try:
        return import_module("matplotlib")
    except ImportError as error:
        raise ImportError(
            "Plots need matplotlib. Install it with: pip install 'skdiversity[plot]'"
        ) from error


def get_axes(ax: Any) -> Any:
    """Return ``ax``, or the axes of a new pyplot figure."""
    require_matplotlib()
    if ax is None:
        _, ax = import_module("matplotlib.pyplot").subplots(layout="constrained")
    return ax


def literal(text: Any) -> str:
    """Return a user's text so that matplotlib shows it as typed.

    Dollars would start a formula, and legends skip labels that start with "_".
    """
    text = str(text)
    if require_matplotlib().rcParams["text.parse_math"]:
        text = text.replace("$", r"\$")
    return "\N{ZERO WIDTH SPACE}" + text if text.startswith("_") else text


def next_series(ax: Any) -> dict[str, Any]:
    """Return a colour and a marker that follow those of the series on ``ax``."""
    count = sum(str(a.get_gid()).startswith(_SERIES) for a in ax.get_children())
    return {
        "color": COLOURS[count % len(COLOURS)],
        "marker": MARKERS[count % len(MARKERS)],
        "gid": f"{_SERIES}-{count}",
    }


def name_points(ax: Any, points: np.ndarray, names: list[str]) -> None:
    """Name the first points, clear of all points and names. Set the limits first."""
    ax.autoscale_view()
    size = ax.bbox.size * 72 / ax.figure.dpi  # all lengths here are in points
    spots = ax.transLimits.transform(points) * size
    taken = [(x - 3, x + 3, y) for x, y in spots]
    for point, (x, y), name in zip(points, spots, names, strict=False):
        width, inwards = 5 * len(name), 1 if x < size[0] / 2 else -1
        for rise, side in product(_RISES, (inwards, -inwards)):
            left, right = sorted((x + 7 * side, x + (7 + width) * side))
            fits = left > 0 and right < size[0] and 5 < y + rise < size[1] - 5
            if fits and not any(
                a < right and left < b and abs(y + rise - at) < 10 for a, b, at in taken
            ):
                taken.append((left, right, y + rise))
                break
        else:
            rise, side = 0, inwards
        line = {"arrowstyle": "-", "lw": 0.5, "color": "0.5", "relpos": (side < 0, 0.5)}
        ax.annotate(
            literal(name),
            point,
            xytext=(7 * side, rise),
            textcoords="offset points",
            ha="right" if side < 0 else "left",
            va="center",
            size="small",
            arrowprops=line | {"shrinkA": 0, "patchA": None} if rise else None,
        ).set_in_layout(False)


def measure_label(measure: Measure) -> str:
    """Return a measure's title with its direction."""
    direction = "higher" if measure.ascending else "lower"
    return literal(f"{measure.title} ({direction} is more diverse)")
