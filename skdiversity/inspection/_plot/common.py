"""What all plots share. matplotlib is imported only when one is drawn."""

import re
import textwrap
from collections import Counter
from importlib import import_module
from typing import Any

import numpy as np

from skdiversity.metrics import Measure

# Okabe and Ito's palette, which readers with any common colour blindness tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
MARKERS = ("o", "s", "^", "D", "v", "P", "X")
# Plots label each member if there are at most this many.
MOST_NAMED = 50
_NAME_END = 15
_SERIES = "skdiversity-series"


def require_matplotlib() -> Any:
    """Return matplotlib, or say how to get it."""
    try:
        return import_module("matplotlib")
    except ImportError as error:
        raise ImportError(
            "Plots need matplotlib. Install it with: pip install 'skdiversity[plot]'"
        ) from error


def get_axes(ax: Any, n_names: int = 0) -> Any:
    """Return ``ax``, or the axes of a new pyplot figure with room for the names."""
    default = require_matplotlib().rcParams["figure.figsize"]
    if ax is None:
        _, ax = import_module("matplotlib.pyplot").subplots(
            figsize=np.multiply(default, room_for(n_names)), layout="constrained"
        )
    return ax


def room_for(n_names: int) -> float:
    """Return the factor by which to enlarge a figure that shows this many names."""
    return max(1, n_names / 15) ** 0.5 if n_names <= MOST_NAMED else 1


def short_names(names: list[str]) -> list[str]:
    """Shorten long names, and keep them distinct.

    A long name first loses the words common to all names with the same first word.
    """
    split = [re.findall(r"[^ _,()]+[ _,()]*|[ _,()]+", name) or [""] for name in names]
    short = []
    for name, words in zip(names, split, strict=True):
        kin = [set(others) for others in split if others[0] == words[0]]
        shared, kept = set.intersection(*kin) if len(kin) > 1 else (), list(words)
        for k in range(1, len(words)):
            if len(name) > 2 * _NAME_END and words[k] in shared:
                kept[k] = "…"
                name = re.sub("[ _,]*…+", "…", "".join(kept))
        if len(name) > 2 * _NAME_END + 1:
            name = f"{name[:_NAME_END]}…{name[-_NAME_END:]}"
        short.append(name)
    uses = Counter(short)
    return [f"{n} #{k}" if uses[n] > 1 else n for k, n in enumerate(short)]


def in_bulk(errors: np.ndarray) -> np.ndarray:
    """Flag the errors that are not outliers, which would distort a plot's scale."""
    return errors <= (3 * np.quantile(errors, 0.75) or np.inf)


def corner_note(ax: Any, text: str, x: float, y: float, **style: Any) -> None:
    """Write small print inside the corner (0 or 1, 0 or 1) of the axes."""
    style |= {"ha": ("left", "right")[x > 0], "va": ("bottom", "top")[y > 0]}
    spot = abs(x - 0.01), abs(y - 0.01)
    ax.text(*spot, text, size="small", color="0.3", transform=ax.transAxes, **style)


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


def fit_labels(ax: Any, colorbar: Any = None) -> None:
    """Adjust the layout to keep every label inside the figure. Call it last."""
    figure = ax.figure.figure  # of a subfigure too
    group = [ax] if colorbar is None else [ax, colorbar.ax]
    width, height = ax.bbox.size * 72 / figure.dpi
    labels = [(ax.xaxis.label, width), *((a.yaxis.label, height) for a in group)]
    for label, length in labels:
        letters = max(20, int(length / (0.5 * label.get_size())))
        if len(text := label.get_text()) > letters:
            parts = "\n(".join(text.rsplit(" (", 1)).splitlines()
            label.set_text("\n".join(textwrap.fill(part, letters) for part in parts))
    if (engine := figure.get_layout_engine()) is not None:
        engine.execute(figure)
        return
    # Without a layout engine nothing makes room, so shrink the axes.
    union = require_matplotlib().transforms.Bbox.union
    outer = union([a.get_tightbbox() for a in group]).padded(2).get_points()
    old = union([a.bbox for a in group]).get_points()
    new = old + outer.clip(0, figure.bbox.size) - outer
    scale = (new[1] - new[0]) / (old[1] - old[0])
    if 0 < scale.min() < 1:
        for a in group:
            corners = new[0] + (a.bbox.get_points() - old[0]) * scale
            low, high = ax.figure.transSubfigure.inverted().transform(corners)
            a.set_position([*low, *(high - low)])


def name_points(ax: Any, points: np.ndarray, names: list[str]) -> None:
    """Name the first points, each at the nearest spot that is clear of all others.

    Call ``fit_labels`` first: the spots hold only for the axes as they are now.
    """
    ax.autoscale_view()
    ax.apply_aspect()
    unit = ax.figure.dpi / 72  # pixels to the point
    spots, frame = ax.transData.transform(points), ax.bbox.padded(-2 * unit)
    if legend := ax.get_legend():  # the names must not push it elsewhere
        corner = legend.get_window_extent().p0
        legend.set_loc(tuple(ax.transAxes.inverted().transform(corner)))
    taken = [(*(spot - 3 * unit), *(spot + 3 * unit)) for spot in spots]
    taken += [a.get_window_extent().extents for a in (*ax.texts, legend) if a]
    steps = np.arange(7, 200, 8)
    gaps, rises = (
        a.ravel() for a in np.meshgrid([*steps, *-steps], np.arange(-200, 201, 5))
    )
    # The names may cover a fifth of the axes, and a letter is 0.7 of its size squared.
    room = frame.width * frame.height / unit**2 / (5 * 0.7 * sum(map(len, names)) + 1)
    size = np.clip(room**0.5, 4.5, 8.3)
    for point, spot, name in zip(points, spots, names, strict=False):
        text = ax.text(*point, literal(name), size=size)
        width, height = text.get_window_extent().padded(unit / 2).size
        text.remove()
        left = spot[0] + gaps * unit - width * (gaps < 0)
        bottom = spot[1] + rises * unit - height / 2
        right, top = left + width, bottom + height
        x0, y0, x1, y1 = np.transpose(taken)[:, :, None]
        across = (np.minimum(x1, right) - np.maximum(x0, left)).clip(0)
        covered = (
            across * (np.minimum(y1, top) - np.maximum(y0, bottom)).clip(0) / unit**2
        )
        # Covering a point costs a little, and covering other text costs much more.
        cost = (
            np.hypot(gaps, rises)
            + 2 * covered.sum(axis=0)
            + 50 * covered[len(spots) :].sum(axis=0)
        )
        outside = (
            (left < frame.x0)
            | (right > frame.x1)
            | (bottom < frame.y0)
            | (top > frame.y1)
        )
        best = np.lexsort([cost, outside])[0]
        taken.append((left[best], bottom[best], right[best], top[best]))
        gap, rise = gaps[best], rises[best]
        line = {"arrowstyle": "-", "lw": 0.5, "color": "0.6", "relpos": (gap < 0, 0.5)}
        ax.annotate(
            text.get_text(),
            point,
            xytext=(gap, rise),
            textcoords="offset points",
            ha="right" if gap < 0 else "left",
            va="center",
            size=size,
            arrowprops=line | {"shrinkA": 0, "patchA": None},
        ).set_in_layout(False)


def measure_label(measure: Measure) -> str:
    """Return a measure's title with its direction."""
    direction = "higher" if measure.ascending else "lower"
    return literal(f"{measure.title} ({direction} is more diverse)")
