"""Panels of voters: outliers, near-duplicates, and the effective number of members."""

from typing import Any, cast

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from skdiversity._predictions import VOTE_RULES, Predictions, winners
from skdiversity.inspection._column_scorer import AccuracyScorer, one_scorer
from skdiversity.inspection._ensemble import Ensemble, answers_enough
from skdiversity.inspection._redundancy import common_rows
from skdiversity.inspection._report.bootstrap import FEWEST_CASES
from skdiversity.inspection._report.findings import Findings
from skdiversity.inspection._report.scores import Table
from skdiversity.metrics import MEASURES
from skdiversity.metrics._shared import alpha_on_scale, dissent, measure_value
from skdiversity.scoring._shared import ALPHA, Estimate, student_tail

# An outlier is this many times as far from the others as they are from each other.
_STRAYS = 1.25
# Near copies are at least this alike, and four times nearer to 1 than the median pair.
_LEAST_KAPPA, _LEAST_CORRELATION = 0.9, 0.98
MOST_SIMULATED = 300
_N_GROUPS, _RESAMPLES, _SIMULATED_VOTES = 20, 50, 25_000


def find_panel(
    report: Findings, whole: Ensemble, labelled: Ensemble | None, rng: Any
) -> dict[str, Any]:
    """Return the report's ``panel``, from all rows and from those with a true label."""
    p, names = whole.predictions, whole.names
    answered = _answered(p)
    counts = np.count_nonzero(answered, axis=0)
    own, others, is_clear = _dissent(p)
    commonest = np.full(p.n_members, np.nan)
    if whole.is_regression:
        own, others = np.sqrt(own), np.sqrt(others)
    else:
        for k in np.flatnonzero(counts):
            rows = answered[:, k]
            shares = np.bincount(p.codes[rows, k], p.row_weights[rows])
            commonest[k] = shares.max() / shares.sum()
    is_flat = (1 - commonest <= own / 10) & (own * counts >= FEWEST_CASES / 2)
    is_stray = is_clear & (own >= _STRAYS * others)
    excess = (own - others).round(12)
    strays = sorted(np.flatnonzero(is_stray), key=lambda k: (-excess[k], names[k]))
    panel = {
        "members": {
            "member": names,
            "n_answers": counts.tolist(),
            "dissent": own.tolist(),
            "among_others": others.tolist(),
            "commonest": commonest.tolist(),
        },
        "strays": [names[k] for k in strays],
        "nearly_constant": [
            names[k] for k in np.flatnonzero(is_flat) if names[k] not in report.constant
        ],
        "near_copies": _near_copies(report, p, others),
        "alpha": _alpha(report, p),
    }
    if labelled is None or not (labelled.rule in VOTE_RULES and labelled.is_own_rule):
        return panel
    is_balanced = report.scoring == "balanced_accuracy"
    scoring = "balanced_accuracy" if is_balanced else "accuracy"
    return panel | {"scoring": scoring, "worth": _worth(labelled, scoring, rng)}


def _answered(p: Predictions) -> np.ndarray:
    return np.broadcast_to(True, p.values.shape[:2]) if p.mask is None else p.mask


def _alpha(report: Findings, p: Predictions) -> float:
    if p.classes is None:
        return alpha_on_scale(p) if p.values.ndim == 2 else np.nan
    at = report.measures["measure"].index("krippendorff_alpha")
    return report.measures["value"][at]


def _dissent(p: Predictions) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each member's distance from the others, and theirs from each other.

    The third array flags where a paired t test finds the first significantly greater.
    """
    sums = np.zeros((7, p.n_members))
    for rows in p.chunks():
        apart, w = dissent(p.take(rows)), p.row_weights[rows]
        counted, own = ~np.isnan(apart), np.nan_to_num(apart)
        size = counted.sum(axis=1, keepdims=True)
        # The row's pairs, less those that the member is in.
        others = (own.sum(axis=1, keepdims=True) - 2 * own) / (size - 2).clip(1)
        judged = counted & (size > 2)
        others, excess = others * judged, (own - others) * judged
        sums[:6] += [w @ t for t in (counted, own, judged, others, excess, excess**2)]
        sums[6] += w**2 @ judged
    with np.errstate(all="ignore"):
        own, (others, excess, squares) = sums[1] / sums[0], sums[3:6] / sums[2]
        n = sums[2] ** 2 / sums[6]
        t = excess / np.sqrt((squares - excess**2).clip(0) / (n - 1))
        is_clear = (student_tail(t, n) < ALPHA / p.n_members) & (n >= FEWEST_CASES)
    return own, others.clip(0), is_clear


def _near_copies(report: Findings, p: Predictions, others: np.ndarray) -> list[Any]:
    """Return the pairs that are far more alike than usual, the closest first."""
    paired, names = report._paired, report.members["member"]
    i, j = np.triu_indices(len(paired), 1)
    alike = report._similarity[i, j]
    cases = common_rows(p.take(members=paired))[i, j]
    if not (known := (cases >= FEWEST_CASES) & ~np.isnan(alike)).any():
        return []
    least = _LEAST_CORRELATION
    if report._likeness == "label_kappa":
        # The rows on which a usual pair would differ.
        least, cases = _LEAST_KAPPA, cases * np.nan_to_num(others[paired[i]], nan=0.25)
    least = max(least, 1 - (1 - np.median(alike[known])) / 4)
    found = np.flatnonzero((alike > least) & (cases >= FEWEST_CASES))
    told = {m: k for k, group in enumerate(report.duplicates) for m in group}
    told |= dict.fromkeys(report.constant, -1)
    found = found[np.argsort(-alike[found], kind="stable")]
    pairs = ([names[paired[i[k]]], names[paired[j[k]]]] for k in found)
    return [[a, b] for a, b in pairs if told.get(a, a) != told.get(b, b)]


def _worth(ensemble: Ensemble, scoring: str, rng: Any) -> Table:
    """Compare the vote with its best member, and with independent voters."""
    p, scorer = (
        ensemble.predictions,
        cast(AccuracyScorer, one_scorer(ensemble, scoring)),
    )
    combined, unknown = ensemble.combined(), (np.nan,) * 3
    rows = {
        "panel": (scorer.own_score(ensemble), *scorer.interval(combined)),
        "lead over the best member": _lead(ensemble, scorer),
        "independent voters": unknown,
        "effective members": unknown,
    }
    # Both need the members' error rates, so most voters must have enough labelled rows.
    counts = np.count_nonzero(_answered(p), axis=0)
    is_known = counts[counts >= FEWEST_CASES].sum() >= 0.8 * counts.sum()
    if is_known and p.n_members <= MOST_SIMULATED:
        rows["independent voters"] = _independent(ensemble, scorer.weights, rng)
        rows["effective members"] = _effective(p, rng)
    columns = np.array([*rows.values()]).T.tolist()
    return {"of": [*rows], **dict(zip(("value", "low", "high"), columns, strict=True))}


def _lead(ensemble: Ensemble, scorer: Any) -> tuple[float, float, float]:
    """Return the least lead over a member, on that member's rows, and its interval.

    The upper end is corrected for the number of members, as one may be lucky.
    """
    p, right = ensemble.predictions, ensemble.predict() == ensemble.predictions.truth
    active, found = np.flatnonzero(answers_enough(p)), []
    z = ndtri([ALPHA / 2, 1 - ALPHA / 2 / len(active)])
    for k in active:
        rows = np.flatnonzero(_answered(p)[:, k])
        w = (scorer if p.mask is None else scorer.on(p.take(rows, [k]))).weights
        w, won = w / w.sum(), right[rows] - 1.0 * ~p.wrong[rows, k]
        # Wald's interval, with one more row that differs and a continuity correction.
        error = np.hypot(np.linalg.norm(w * (won - w @ won)), w.max())
        found.append(w @ won + np.r_[0, z * error + np.sign(z) * w.max()])
    return tuple(np.min(found, axis=0).clip(-1, 1))


def _independent(
    ensemble: Ensemble, weights: np.ndarray, rng: Any
) -> tuple[float, float, float]:
    """Return the vote's score with independent errors, and its interval.

    On a simulated row, each member repeats its vote on a random row of the same true
    class, which keeps its confusion matrix. The bootstrap is on the probit scale.
    """
    by_name = np.argsort(list(map(str, ensemble.names)))  # for order invariance
    p = ensemble.predictions.take(members=by_name)
    answered, says = _answered(p), ensemble.weights[by_name] / ensemble.weights.sum()
    n, n_classes, truth = p.n_samples, p.n_classes, p.truth.astype(np.intp)
    size = int(np.clip(_SIMULATED_VOTES * n / answered.sum(), 500, max(500, 10 * n)))
    donors, owners = np.nonzero(answered)
    groups = owners * (n_classes + 1) + truth[donors]
    order = groups.argsort(kind="stable")
    donors, votes = donors[order], p.codes[donors, owners][order]
    starts = groups[order].searchsorted(np.arange(p.n_members * (n_classes + 1) + 1))
    guess = ensemble.predict()

    def probit(w: np.ndarray, size: int) -> float:
        drawn, below = rng.choice(n, size, p=w / w.sum()), np.r_[0, w[donors].cumsum()]
        rows, members = np.nonzero(answered[drawn])
        group = members * (n_classes + 1) + truth[drawn[rows]]
        at = rng.uniform(below[starts[group]], below[starts[group + 1]])
        cells = rows * n_classes + votes[below[1:-1].searchsorted(at, "right")]
        tally = np.bincount(cells, says[members], size * n_classes).reshape(size, -1)
        said = np.where(tally.any(axis=1), winners(tally), guess[drawn])
        return ndtri(np.clip(np.mean(said == truth[drawn]), 1e-3, 1 - 1e-3))

    value = probit(weights, 20 * size)
    draws = (rng.multinomial(n, np.full(n, 1 / n)) for _ in range(_RESAMPLES))
    gaps = [probit(weights * times, size) - value for times in draws]
    margin = stdtrit(_RESAMPLES, 1 - ALPHA / 2) * np.sqrt(np.mean(np.square(gaps)))
    value, low, high = ndtr([value, value - margin, value + margin])
    return value, max(min(low, value - 1 / n), 0), min(max(high, value + 1 / n), 1)


def _effective(p: Predictions, rng: Any) -> tuple[float, float, float]:
    """Return the effective members, with a jackknife interval of the reciprocal."""
    measure, groups = MEASURES["effective_members"], rng.permutation(p.n_samples)
    value = measure_value(measure, p)
    if np.count_nonzero((p.wrong & _answered(p)).any(axis=1)) < FEWEST_CASES:
        return value, np.nan, np.nan
    parts = (np.flatnonzero(groups % _N_GROUPS != k) for k in range(_N_GROUPS))
    replicates = np.array([1 / measure_value(measure, p.take(rows)) for rows in parts])
    margin = Estimate(1 / value, replicates).margin
    if not margin > 1e-12:
        return value, np.nan, np.nan
    high = 1 / (1 / value - margin) if 1 / value > margin else np.inf
    return value, max(1 / (1 / value + margin), 1), high
