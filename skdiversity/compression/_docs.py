"""What CompressedClassifier's and CompressedRegressor's docstrings share."""

BLOCKS = {
    "summary": """
        The teacher is asked only for predictions, on the rows given and on synthetic
        rows near them. Boosted trees learn those answers. They read no column that the
        teacher ignores, and name no category that fewer than five rows hold. See
        :ref:`compression`.

        Ship `model_` or its bytes, which hold nothing of the teacher. This estimator
        keeps no teacher that it fitted, but `estimator` is a parameter: one that came
        fitted, frozen or not, stays in its pickle until you call
        ``set_params(estimator=clone(teacher))``.
    """,
    "parameters": """
        estimator : estimator
            The teacher: any estimator or Pipeline. A clone is fitted, unless it is in a
            :class:`~sklearn.frozen.FrozenEstimator`. A native Booster of LightGBM,
            XGBoost or CatBoost is used as it is.
        max_bytes : int or "auto", default="auto"
            The most that the model's whole file may take, with its thresholds,
            categories and labels. "auto" looks for the smallest model whose score is
            within `tolerance` of the teacher's.
        scoring : str, callable, list or dict, default=None
            As :func:`~sklearn.metrics.check_scoring` takes it. "auto" and the warning
            of a large loss heed every score, and the attributes give the first. None
            means R², or accuracy together with AUC and balanced accuracy. Under a log
            link it means R² together with D², the share of the deviance explained.
        tolerance : float, default=None
            How much of each score "auto" may give up, in the score's own units. None
            means half a point: 0.005 times the size of the teacher's score, or of a
            constant prediction's if that is larger. Under a log link, a deviance or a
            relative error may also rise by no more than 2.5% of the teacher's.
        monotonic_cst : array-like of shape (n_features,) or dict, default=None
            1 for a column of X in which predictions must not fall, -1 for one in which
            they must not rise, and 0 for no constraint. A dict maps names of columns to
            those. With two classes they hold for the probability of the second. None
            takes the teacher's own, and an empty dict means no constraints.
        validation : float or splitter, default=0.2
            The share of rows held out to score on, unless ``X_val`` is passed. Of a
            splitter such as ``TimeSeriesSplit``, the last split is used.
        refit : bool, default=True
            Whether to learn from the held-out rows too, once the scores are taken. A
            teacher that is not frozen is then fitted a second time.
        n_jobs : int, default=None
            Threads that ask the teacher, and that predict. Trees grow in one thread.
        random_state : int, RandomState instance or None, default=None
            Seeds the split, the synthetic rows and a teacher that has no seed.
        verbose : int, default=0
            Print progress if above 0.
    """,
    "attributes": """
        model_ : CompactModel
            The student.
        n_bytes_ : int
            ``len(model_.to_bytes())``.
        student_score_ : float
            The student's score on the validation rows, before it learnt from any. NaN
            if `teacher_may_have_seen_`.
        teacher_score_ : float
            The teacher's score on the same rows, or NaN likewise.
        fidelity_ : float
            How closely the student follows the teacher on the same rows: the share of
            equal labels, or R² against the teacher's predictions. It needs no labels.
        teacher_may_have_seen_ : bool
            Whether the teacher may have learnt the validation rows: it came fitted and
            there is no ``X_val``, or ``X_val`` shows signs of being its training set.
            Scores on those rows would be too high, so "auto" then goes by fidelity.
        monotonic_cst_ : ndarray of shape (n_features,), or None
            The constraints that the student obeys, if it has any.
        size_search_ : dict of ndarray, or None
            For "auto": each ``max_bytes`` tried, its ``score``, the score's
            ``standard_error``, and its ``fidelity``.
        n_features_in_ : int
            The number of columns of X.
        feature_names_in_ : ndarray of shape (n_features,)
            Their names, if they are all strings.
    """,
    "references": """
        Teaching a small model on synthetic rows is our reading of Bucilua, Caruana and
        Niculescu-Mizil, "Model Compression" (2006). The way that the trees are grown to
        a budget is our own.
    """,
}
