"""Distances between members, and duplicate and constant members."""

import hashlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from skdiversity._predictions import Predictions
from skdiversity.inspection._ensemble import outputs
from skdiversity.metrics import pairwise_diversity

_N_PAIRS = 10


def disagreements(predictions: Predictions, combined: Predictions) -> np.ndarray:
    """Return the label disagreement among the members, the ensemble and the truth."""
    truth = predictions.truth
    points = np.hstack([predictions.codes, combined.codes.astype(truth.dtype)])
    return pairwise_diversity(
        None,
        np.column_stack([points, truth]),
        "label_disagreement",
        sample_weight=predictions.sample_weight,
    )


def rms_differences(predictions: Predictions, combined: Predictions) -> np.ndarray:
    """Return how far the outputs of the members, the ensemble and the truth differ.

    Squares are averaged over a regression's outputs. Over classes they are summed and
    halved, so with two classes this is the difference in one class's probability.
    """
    p = predictions
    gram = np.zeros((p.n_members + 2,) * 2)
    for rows in p.chunks():
        said = np.hstack([outputs(p, rows), outputs(combined, rows)]).swapaxes(0, 1)
        width = said.shape[2]  # and one more, for a class that no member knows
        errors = np.zeros((len(gram), said.shape[1], width + (p.classes is not None)))
        errors[:-1, :, :width] = said
        if p.classes is None:
            errors[:-1] -= p.y_true[rows].reshape(-1, width)
        else:
            errors[:-1, np.arange(said.shape[1]), p.truth[rows]] -= 1
        errors *= np.sqrt(
            p.row_weights[rows, None] / (width if p.classes is None else 2)
        )
        flat = errors.reshape(len(gram), -1)
        gram += flat @ flat.T
    sizes = gram.diagonal() + gram.diagonal()[:, None]
    squares = sizes - 2 * gram
    return np.sqrt(np.where(squares > 1e-12 * sizes, squares, 0))  # copies coincide


def common_rows(p: Predictions) -> np.ndarray:
    """Return the number of rows that each pair of members answered."""
    if p.mask is None:
        return np.full((p.n_members,) * 2, p.n_samples)
    parts = (p.mask[rows].astype(np.float32) for rows in p.chunks())
    return np.asarray(sum((part.T @ part).astype(np.intp) for part in parts))


def rms_between_answers(p: Predictions) -> np.ndarray:
    """Return how far two regressors differ on the rows that both answered."""
    squares, shares = np.zeros((2, p.n_members, p.n_members))
    for rows in p.chunks():
        values, w = outputs(p, rows).astype(np.float64), p.row_weights[rows]
        said = np.ones(values.shape[:2]) if p.mask is None else 1.0 * p.mask[rows]
        values -= values[np.arange(len(w)), said.argmax(axis=1), None]
        shares += (said.T * w) @ said * values.shape[2]
        for output in values.transpose(2, 0, 1) * said:
            half = (output.T**2 * w) @ said - (output.T * w) @ output
            squares += half + half.T
    return np.sqrt(squares.clip(0) / np.where(shares > 0, shares, np.nan))


def standardised(values: np.ndarray) -> np.ndarray:
    """Give each member's values one origin and scale, so that multiples coincide."""
    values = values - values[0]
    scale = np.abs(values).max(axis=0)
    return (values / np.where(scale > 0, scale, 1)).round(6) + 0.0  # no -0.0


def find_copies(
    predictions: Predictions, by_proba: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each member's original, and whether its label and its output are constant.

    Members are duplicates if their labels or values agree on every row or, with
    ``by_proba``, their probabilities. Members with a constant label match too easily,
    so they are always compared by probabilities, and never match if those are constant.
    """
    said = np.atleast_3d(
        predictions.values if predictions.classes is None else predictions.codes
    )
    if predictions.mask is not None:  # an abstention counts as a distinct output
        said = np.where(predictions.mask[:, :, None], said, np.inf)
    constant = (said == said[0]).all(axis=(0, 2))
    digests = [hashlib.blake2b(column.tobytes()) for column in said.swapaxes(0, 1)]
    flat = constant.copy()
    if len(soft := np.flatnonzero(constant | by_proba)) and predictions.has_proba:
        start = predictions.proba(slice(0, 1))[0]
        for rows in predictions.chunks():
            proba = predictions.proba(rows)
            for k in soft:
                digests[k].update(proba[:, k].tobytes())
                flat[k] = flat[k] and (proba[:, k] == start[k]).all()
    keys: Iterable[Any] = (k if flat[k] else d.digest() for k, d in enumerate(digests))
    first: dict[Any, int] = {}
    return (
        np.array([first.setdefault(key, k) for k, key in enumerate(keys)]),
        constant,
        flat,
    )


def closest_pairs(
    columns: dict[str, np.ndarray],
    gaps: np.ndarray,
    original: np.ndarray,
    names: list[str],
    skip: np.ndarray,
) -> dict[str, list[Any]]:
    """List the pairs of the smallest ``gaps``. A copy pairs only with its original."""
    _, first, group = np.unique(original, return_index=True, return_inverse=True)
    i, j = np.triu_indices(len(names), 1)
    original = first[group]
    wanted = (original[i] == i) & ((original[j] == j) | (original[j] == i))
    wanted &= ~(skip[i] | skip[j] | np.isnan(gaps[i, j]))
    i, j = i[wanted], j[wanted]
    closest = np.argsort(gaps[i, j], kind="stable")[:_N_PAIRS]
    i, j = i[closest], j[closest]
    return {
        "first": [names[k] for k in i],
        "second": [names[k] for k in j],
        **{name: values[i, j].tolist() for name, values in columns.items()},
    }
