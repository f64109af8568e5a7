"""One tree as plain arrays."""

from dataclasses import dataclass

import numpy as np


@dataclass(eq=False)
class Nodes:
    """One tree, over all the columns and all the classes or outputs.

    Node 0 is the root, and children come after their parent. A row goes left if its
    feature is at most the threshold.

    Parameters
    ----------
    children : (n_nodes, 2) left and right; -1 at a leaf.
    feature, threshold, missing_left : (n_nodes,) the splits; unused at a leaf.
    value : (n_leaves, n_outputs) probabilities or values, the leaves in node order.
    weight : (n_leaves,) the positive total training weight in each leaf.
    """

    children: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    missing_left: np.ndarray
    value: np.ndarray
    weight: np.ndarray


def round_down(thresholds: np.ndarray) -> np.ndarray:
    """Return float32 thresholds that split float32 values as the given ones do."""
    rounded = thresholds.astype(np.float32)
    too_high = rounded > thresholds
    return np.nextafter(rounded, np.float32(-np.inf), out=rounded, where=too_high)
