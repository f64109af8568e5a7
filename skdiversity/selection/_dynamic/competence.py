"""Competence measures: each member's merit in a region, as (n, L) values in [0, 1]."""

from collections.abc import Iterable, Iterator

import numpy as np
from scipy.special import expit

from skdiversity.selection._dynamic.regions import Region

N_PROFILES = 5
_TENTHS = np.linspace(0.1, 1, 10)


def accuracy(region: Region) -> np.ndarray:
    """The share of the neighbours that a member gets right."""
    return region.mean(region.right())


def class_accuracy(region: Region) -> np.ndarray:
    """The accuracy on the neighbours of the class that the member predicts."""
    return region.mean(region.right(), region.of_predicted_class())


def streak(region: Region) -> np.ndarray:
    """The share of the neighbours, nearest first, before a member's first error."""
    passed = region.right() | (region.weights == 0)[:, :, None]
    for k in range(1, passed.shape[1]):
        passed[:, k] &= passed[:, k - 1]
    return region.mean(passed)


def support(region: Region) -> np.ndarray:
    """The probability given to the neighbours' true classes, weighted by nearness."""
    return region.by_nearness().mean(region.known["support"][region.rows])


def class_support(region: Region) -> np.ndarray:
    """The support on the neighbours of the class that the member predicts."""
    values = region.known["support"][region.rows]
    return region.by_nearness().mean(values, region.of_predicted_class())


def meta(region: Region) -> np.ndarray:
    """The chance that a member is right, by naive Bayes on its meta-features."""
    log_odds, *slopes = region.known["meta"]
    for slope, feature in zip(slopes, _meta_features(region), strict=True):
        log_odds = log_odds + slope * feature
    return expit(log_odds)


def fit_meta(regions: Iterable[Region]) -> np.ndarray:
    """Return multinomial naive Bayes as the intercept and slopes of its log-odds.

    It needs only each feature's sum over the right and over the wrong votes, so the
    table with a line for every row and member is never formed.
    """
    sums = np.zeros((1, 2))
    for region in regions:
        wrong, weights = region.query.wrong, region.query.sample_weight
        sides = np.stack([wrong, ~wrong]) * (
            1.0 if weights is None else weights[:, None]
        )
        terms = [np.einsum("snl,nl->s", sides, f) for f in _meta_features(region)]
        sums = sums + np.array([sides.sum(axis=(1, 2)), *terms])
    prior, counts = np.maximum(sums[0], np.finfo(float).tiny), sums[1:] + 1
    logs = np.log(np.vstack([prior, counts / counts.sum(axis=0)]))
    return logs[:, 1] - logs[:, 0]


def in_tenths(shares: np.ndarray) -> np.ndarray:
    return np.digitize(shares, _TENTHS).astype(np.uint8)


def _meta_features(region: Region) -> Iterator[np.ndarray]:
    """Yield META-DES's features, each (n, L) and from 0 to 10."""
    right, query = region.known["right"], region.query
    for rows in (*region.rows.T, *region.profiles.T):
        yield right[rows] * np.uint8(10)
    for rows in region.rows.T:
        yield region.known["support"][rows]
    yield in_tenths(accuracy(region))
    if query.has_proba:
        yield in_tenths(query.proba().max(axis=2))
    else:
        yield np.full(query.codes.shape, 10, np.uint8)


COMPETENCES = {
    function.__name__: function
    for function in (accuracy, class_accuracy, streak, support, class_support, meta)
}
NEED_SUPPORT = ("support", "class_support", "meta")
