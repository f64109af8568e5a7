"""Small jobs that between them call every compiled kernel."""

import numpy as np
from sklearn import clone
from sklearn.ensemble import GradientBoostingClassifier

from skdiversity import members, metrics, selection
from skdiversity._predictions._combine import plurality
from tests.estimators import ESTIMATORS, small_data
from tests.tree import models


def call_every_kernel():
    X, y, X_test, _ = small_data()
    for estimator in ESTIMATORS.values():
        model = clone(estimator).fit(X, y)
        model.predict(X_test)
        if hasattr(model, "predict_proba"):
            model.predict_proba(X_test)

    booster = GradientBoostingClassifier(n_estimators=4, max_depth=2, random_state=0)
    selection.OverproduceAndSelect(booster, 2, random_state=0).fit(X[::5], y[::5])

    monotone = clone(ESTIMATORS["CompressedRegressor"])
    monotone.set_params(monotonic_cst=[1] * X.shape[1]).fit(X, y)

    by_votes = clone(ESTIMATORS["DynamicSelector"]).set_params(method="knop")
    by_votes.set_params(estimator__bootstrap=False, estimator__n_estimators=3)
    by_votes.fit(X + np.arange(len(X))[:, None] / 1000, y)  # its leaves are pure

    for name in ("regression", "sparse classes"):
        model, rows, _ = models.case(name)
        for count in (2, 20):  # few rows walk down the trees, and more are swept
            getattr(model, "predict_proba", model.predict)(rows[:count])

    rng = np.random.default_rng(0)
    # Many small boxes make a large network; many classes strain one-byte codes.
    many = clone(ESTIMATORS["FuzzyARTMAPClassifier"]).set_params(vigilance=0.99)
    many.fit(X, y).predict(X_test)
    for n_classes in (3, 200):
        truth = rng.permutation(300) % n_classes
        probas = rng.dirichlet(np.ones(n_classes), (300, 5))
        labels = probas.argmax(axis=2)
        members.combine(labels)
        plurality(labels, n_classes)
        for weights in (None, rng.random(300)):
            for measure in metrics.MEASURES.values():
                outputs = probas if measure.output == "proba" else labels
                measure(truth, outputs, sample_weight=weights)
            for outputs in (labels, probas):
                for criterion in ("auto", "accuracy"):
                    options = {"criterion": criterion, "sample_weight": weights}
                    selection.select_members(truth, outputs, 3, **options)
        selection.select_members(truth, probas, 3, criterion="log_loss")
        for scoring in ("f1_macro", "roc_auc_ovr"):
            for outputs in (labels, probas):
                selection.select_members(truth, outputs, 2, scoring=scoring)
        selection.kappa_error_front(truth, labels)
    mostly_zero = np.eye(20)[rng.integers(0, 20, (2, 30, 5))].mean(axis=0)
    for criterion in ("brier", "accuracy"):
        selection.select_members(
            np.arange(30) % 20, mostly_zero, 3, criterion=criterion
        )
