import numpy as np
import pytest
from scipy.stats import gmean
from sklearn.metrics import log_loss

from skdiversity.metrics import MEASURES, bias_variance_diversity, good_bad_diversity
from tests.metrics.reference import make_input


@pytest.mark.parametrize("combiner", ["plurality", "given"])
def test_good_and_bad_explain_the_error(combiner):
    y, outputs = make_input(MEASURES["kappa"], 17_000, 4, 4)
    w, names = np.arange(len(y)) % 3, np.array(list("abcd"))
    votes = np.eye(4)[outputs].sum(axis=1).argmax(axis=1)
    combined = votes if combiner == "plurality" else outputs[:, 0]
    given = None if combiner == "plurality" else names[combined]
    good, bad = good_bad_diversity(
        names[y], names[outputs], y_ensemble=given, sample_weight=w
    )
    wrong = (outputs != y[:, None]).mean(axis=1)
    assert good == pytest.approx(np.average(wrong * (combined == y), weights=w))
    assert np.average(combined != y, weights=w) == pytest.approx(
        np.average(wrong, weights=w) - good + bad
    )


def test_ties_go_to_the_first_class():
    assert good_bad_diversity(["a"], [["b", "a"]]) == (0.5, 0)
    assert good_bad_diversity(["a"], [["b", "a"]], labels=["b", "a"]) == (0, 0.5)
    assert bias_variance_diversity(["a"], [[["b", "a"]]]).loss == 0
    assert bias_variance_diversity(["a"], [[["b", "a"]]], labels=["b", "a"]).loss == 1


def test_good_bad_refuses_bad_input():
    y, outputs = make_input(MEASURES["kappa"])
    for message, arguments, options in [
        ("cannot be those", (y + 1, outputs), {}),
        ("cannot be those", (y + 1, outputs + 1), {"y_ensemble": y}),
        ("not among", (y, outputs), {"y_ensemble": y + 1, "labels": [0, 1, 2]}),
        ("149 rows", (y, outputs), {"y_ensemble": y[1:]}),
        ("y_true to be passed", (None, outputs), {}),
    ]:
        with pytest.raises(ValueError, match=message):
            good_bad_diversity(*arguments, **options)


def test_bias_variance_known_answers():
    found = bias_variance_diversity([2], [[[1, 3]], [[2, 6]]], loss="squared")
    assert found == (2, 3.25, 1.25, 2.5)
    p = np.array([[[0.9, 0.6]], [[0.8, 0.3]]])
    found = bias_variance_diversity(
        ["t"], np.stack([p, 1 - p], axis=3), loss="cross_entropy", labels=["t", "f"]
    )
    assert found == pytest.approx(
        (0.4040849824, 0.4819220945, 0.0289035293, 0.1067406414)
    )
    found = bias_variance_diversity([0], [[[0, 0, 1]], [[0, 1, 1]], [[1, 0, 0]]])
    assert found == pytest.approx((1 / 3, 1 / 3, 1 / 9, 1 / 9))


@pytest.mark.parametrize("loss", ["squared", "cross_entropy", "zero_one"])
def test_bias_variance_adds_up_to_the_ensembles_loss(loss):
    rng = np.random.default_rng(0)
    y, w = rng.integers(3, size=50), rng.integers(4, size=50)
    q = rng.dirichlet(np.ones(3), size=(4, 50, 5))
    if loss == "squared":
        losses = ((q.mean(axis=2) - np.eye(3)[y]) ** 2).sum(axis=2) @ w / w.sum()
    elif loss == "cross_entropy":
        means = gmean(q, axis=2)
        losses = [
            log_loss(y, p / p.sum(axis=1)[:, None], sample_weight=w) for p in means
        ]
    else:
        q = q.argmax(axis=3)
        losses = (np.eye(3)[q].sum(axis=2).argmax(axis=2) != y) @ w / w.sum()
    found = bias_variance_diversity(y, q, loss=loss, sample_weight=w)
    assert found.loss == pytest.approx(np.mean(losses))
    assert found.loss == pytest.approx(found.bias + found.variance - found.diversity)
    assert found == pytest.approx(
        bias_variance_diversity(y.repeat(w), q.repeat(w, axis=1), loss=loss)
    )


@pytest.mark.parametrize(
    ("y", "y_pred", "loss", "message"),
    [
        ([0], [[[0, 1]]], "hinge", "Unknown loss"),
        ([0], [[0, 1]], "zero_one", "needs .n_trials"),
        ([0], [[[0, 1]]], "cross_entropy", "n_classes"),
        ([0, 1], [[[0, 1]]], "zero_one", "and y_true"),
        ([0], [[[0]]], "squared", "two members"),
        (["a"], [[[0, 1]]], "zero_one", "cannot be those"),
        (["a"], [[["a", "b"]]], "squared", "finite numbers"),
        ([0.5], [[[0, np.nan]]], "squared", "finite numbers"),
        ([0], [[[[0.5, 0.5]] * 2]], "squared", "labels="),
        ([0, 1], [[[[1, 0]] * 2] * 2], "cross_entropy", "Smooth them"),
    ],
)
def test_bias_variance_refuses_bad_input(y, y_pred, loss, message):
    with pytest.raises(ValueError, match=message):
        bias_variance_diversity(y, y_pred, loss=loss)
