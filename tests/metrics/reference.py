"""Slow, obvious versions of the measures, and inputs for them."""

from itertools import combinations

import numpy as np
from scipy.stats import entropy
from sklearn.metrics import cohen_kappa_score


def make_input(measure, n_samples=150, n_members=5, n_classes=3, seed=0):
    """Return labels and outputs of the kind that a measure takes."""
    rng = np.random.default_rng(seed)
    y = rng.integers(n_classes, size=n_samples)
    proba = rng.dirichlet(np.ones(n_classes), size=(n_samples, n_members))
    proba += 0.3 * rng.random((n_samples, 1, 1)) * np.eye(n_classes)[y][:, None]
    proba /= proba.sum(axis=2, keepdims=True)
    return y, proba if measure.output == "proba" else proba.argmax(axis=2)


def from_patterns(counts):
    """Turn {"011": 3, ...} into labels and outputs; 1 is right."""
    rows = [[int(bit) for bit in key] for key, n in counts.items() for _ in range(n)]
    return np.ones(len(rows), int), np.array(rows)


def _information(first, second, w):
    total = 0.0
    for a in set(first):
        for b in set(second):
            if p := w[(first == a) & (second == b)].sum():
                total += p * np.log(p / w[first == a].sum() / w[second == b].sum())
    return total


def _kappa(first, second, w):
    if len({*first, *second}) == 1:
        return 1.0
    return cohen_kappa_score(first, second, sample_weight=w)


def _pearson(first, second, w):
    if len(set(first)) == 1 or len(set(second)) == 1:
        return float(np.array_equal(first, second))
    cov = np.cov(first, second, aweights=w, ddof=0)
    return cov[0, 1] / np.sqrt(cov[0, 0] * cov[1, 1])


def _ratio(top, bottom):
    return top / bottom if bottom else np.inf if top else 0.0


def pair(name, y, first, second, w):
    """One pair's value."""
    y, first, second, w = y[w > 0], first[w > 0], second[w > 0], w[w > 0] / w.sum()
    if name == "proba_correlation":
        return np.mean(
            [_pearson(p, q, w) for p, q in zip(first.T, second.T, strict=True)]
        )
    r, s = first == y, second == y
    a, b, c, d = (w[rows].sum() for rows in (r & s, r & ~s, ~r & s, ~r & ~s))
    differ = first != second
    return {
        "q_statistic": lambda: (
            (a * d - b * c) / (a * d + b * c) if a * d + b * c else float(b + c == 0)
        ),
        "correlation": lambda: _pearson(r, s, w),
        "disagreement": lambda: b + c,
        "double_fault": lambda: d,
        "kappa": lambda: _kappa(r, s, w),
        "mutual_information": lambda: _information(r, s, w),
        "compound_diversity": lambda: 1 - d,
        "ratio_of_errors": lambda: _ratio(b + c, d),
        "label_disagreement": lambda: w[differ].sum(),
        "label_kappa": lambda: _kappa(first, second, w),
        "label_mutual_information": lambda: _information(first, second, w),
        "label_ratio_of_errors": lambda: _ratio(
            w[~r & ~s & differ].sum(), w[~r & ~s & ~differ].sum()
        ),
    }[name]()


def matrix(name, y, outputs, w=None, mask=None):
    w = np.ones(len(y)) if w is None else np.asarray(w, float)
    mask = np.ones(outputs.shape[:2], bool) if mask is None else mask
    members = range(outputs.shape[1])
    return np.array(
        [
            [
                pair(name, y, outputs[:, i], outputs[:, j], w * mask[:, i] * mask[:, j])
                for j in members
            ]
            for i in members
        ]
    )


def alpha(outputs, w):
    """Krippendorff's, where a vote of weight w meets itself with w * min(w, 1)."""
    L, votes = outputs.shape[1], outputs.ravel()
    within = w @ (outputs[:, :, None] != outputs[:, None]).sum(axis=(1, 2)) / (L - 1)
    w = w.repeat(L)
    if not (across := w @ (votes[:, None] != votes) @ w):
        return 1.0
    return 1 - within / w.sum() / (across / (w.sum() ** 2 - w @ np.minimum(w, 1)))


def value(measure, y, outputs, w=None):
    """Any measure's value for the ensemble."""
    w = np.ones(len(y)) if w is None else np.asarray(w, float)
    given = w
    w, L, name = w / w.sum(), outputs.shape[1], measure.name
    if measure.pairwise:
        pairs = combinations(outputs.swapaxes(0, 1), 2)
        return np.mean([pair(name, y, first, second, w) for first, second in pairs])
    if measure.output == "proba":
        mean = outputs.mean(axis=1)
        if name == "ambiguity":
            return w @ outputs.var(axis=1).sum(axis=1)
        return w @ (entropy(mean, axis=1) - entropy(outputs, axis=2).mean(axis=1))
    if name == "effective_members":
        pairs = combinations(outputs.T, 2)
        rho = np.mean([pair("correlation", y, *two, w) for two in pairs])
        return L / (1 + (L - 1) * rho) if 1 + (L - 1) * rho > 1e-9 else np.inf
    if measure.output == "oracle":
        outputs = outputs == y[:, None]
    votes = np.array([(outputs == k).sum(axis=1) for k in np.unique(outputs[w > 0])]).T
    if name in ("fleiss_kappa", "interrater_agreement"):
        if votes.shape[1] == 1:
            return 1.0
        chance = ((w @ votes / L) ** 2).sum()
        agreement = w @ (votes * (votes - 1)).sum(axis=1) / (L * (L - 1))
        return (agreement - chance) / (1 - chance)
    if name == "krippendorff_alpha":
        return alpha(outputs, given)
    if name == "vote_entropy":
        return w[w > 0] @ entropy(votes[w > 0], axis=1)
    right = outputs.sum(axis=1)
    fail = np.array([w[L - right == i].sum() for i in range(L + 1)])
    i, some = np.arange(L + 1), fail[1:].sum()
    p1, p2 = fail @ i / L, fail @ (i * (i - 1)) / (L * (L - 1))
    return {
        "entropy": w @ np.minimum(right, L - right) / (L - np.ceil(L / 2)),
        "kohavi_wolpert": w @ outputs.var(axis=1),
        "difficulty": w @ (right / L) ** 2 - (w @ right / L) ** 2,
        "generalized_diversity": 1 - p2 / p1 if some else 0.0,
        "coincident_failure": fail[1:] @ (L - i[1:]) / (L - 1) / some if some else 0.0,
    }[name]
