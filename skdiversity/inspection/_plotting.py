"""What all plots share. matplotlib is imported only when one is drawn."""

from importlib import import_module
from typing import Any

import numpy as np

from skdiversity.metrics import Measure

# Okabe and Ito's palette, which readers with any common colour blindness tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
MARKERS = ("o", "s", "^", "D", "v", "P", "X")
# Up to so many members, plots name each one.
FEW_MEMBERS = 12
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
    """Write names beside points; those on one spot share a label."""
    spots: dict[tuple[float, ...], list[str]] = {}
    for point, name in zip(points.tolist(), names, strict=True):
        spots.setdefault(tuple(point), []).append(name)
    middle = (points[:, 0].min() + points[:, 0].max()) / 2
    for spot, shared in spots.items():
        side = -1 if spot[0] > middle else 1  # inwards, so that it stays on the axes
        ax.annotate(
            literal("; ".join(shared[:3]) + "; ..." * (len(shared) > 3)),
            spot,
            xytext=(4 * side, 5),
            textcoords="offset points",
            ha="right" if side < 0 else "left",
            fontsize="small",
        )


def measure_label(measure: Measure) -> str:
    """Return a measure's title with its direction."""
    direction = "higher" if measure.ascending else "lower"
    return f"{measure.title} ({direction} is more diverse)"
