"""Docstring sections shared by CompressedClassifier and CompressedRegressor."""

BLOCKS = {
    "summary": """
        This is knowledge distillation: a student made of boosted trees is fitted to the
        teacher's predictions on X and on synthetic rows near it. Only the teacher's
        predictions are needed. The student uses no column that the teacher ignores, and
        stores no category that occurs in fewer than five rows. Read more in
        :ref:`compression`.

        Deploy `model_` or its bytes, which do not contain the teacher. This estimator
        does not keep a teacher that it fitted itself. However, `estimator` is a
        parameter, so a teacher that you pass in fitted, frozen or not, is included in
        its pickle until you call ``set_params(estimator=clone(teacher))``.
    """,
    "parameters": """
        estimator : estimator
            The teacher: any estimator or Pipeline. A clone is fitted, unless it is in a
            :class:`~sklearn.frozen.FrozenEstimator`. A native Booster of LightGBM,
            XGBoost or CatBoost is used as it is.
        max_bytes : int or "auto", default="auto"
            The maximum size of the model's file, including its thresholds, categories
            and labels. "auto" searches for the smallest model whose score is within
            `tolerance` of the teacher's.
        scoring : str, callable, list or dict, default=None
            The metrics, in any form that :func:`~sklearn.metrics.check_scoring`
            accepts. All of them are used by ``max_bytes="auto"`` and by the warning
            about a large drop in score; the fitted attributes report the first. None
            means accuracy, AUC and balanced accuracy for classification, and R² for
            regression. With a log link, it means R² and D², the fraction of deviance
            explained.
        tolerance : float, default=None
            The drop in each score that ``max_bytes="auto"`` accepts, in the units of
            that score. None means half a point: 0.005 times the absolute score of the
            teacher, or of a constant prediction if that is larger. With a log link,
            None also limits the increase in a deviance or relative error to 2.5% of the
            teacher's.
        monotonic_cst : array-like of shape (n_features,) or dict, default=None
            The monotone constraint on each column of X: 1 for non-decreasing, -1 for
            non-increasing, and 0 for none. A dict maps column names to these values. In
            binary classification, they apply to the probability of the second class.
            None uses the teacher's constraints, and an empty dict means no constraints.
        validation : float or splitter, default=0.2
            The fraction of rows held out as a validation set, unless ``X_val`` is
            passed. With a splitter such as ``TimeSeriesSplit``, the last split is used.
        refit : bool, default=True
            Whether to refit on all rows, including the held-out ones, after scoring. A
            teacher that is not frozen is then fitted a second time.
        n_jobs : int, default=None
            The number of threads for the teacher's and the student's predictions. Trees
            are grown in a single thread.
        random_state : int, RandomState instance or None, default=None
            Controls the validation split, the synthetic rows, and the teacher if it has
            no seed of its own.
        verbose : int, default=0
            Print progress if above 0.
    """,
    "attributes": """
        model_ : CompactModel
            The student.
        n_bytes_ : int
            The size of the model's file, ``len(model_.to_bytes())``.
        student_score_ : float
            The student's score on the validation set, computed before any refit. NaN if
            `teacher_may_have_seen_` is True.
        teacher_score_ : float
            The teacher's score on the validation set. NaN if `teacher_may_have_seen_`
            is True.
        fidelity_ : float
            The student's accuracy or R² against the teacher's predictions on the
            validation set. It needs no labels.
        teacher_may_have_seen_ : bool
            Whether the teacher may have been trained on the validation set: it was
            already fitted and there is no ``X_val``, or ``X_val`` looks like its
            training set. Scores on that data would be too optimistic, so
            ``max_bytes="auto"`` then uses fidelity.
        monotonic_cst_ : ndarray of shape (n_features,), or None
            The monotone constraints that the student satisfies, or None if it has none.
        size_search_ : dict of ndarray, or None
            With ``max_bytes="auto"``, each ``max_bytes`` that was tried, with its
            ``score``, the score's ``standard_error``, and its ``fidelity``.
        n_features_in_ : int
            The number of features seen during ``fit``.
        feature_names_in_ : ndarray of shape (n_features,)
            The names of those features. Defined only if they are all strings.
    """,
    "references": """
        Training a small model on synthetic data is our reading of Bucilua, Caruana and
        Niculescu-Mizil, "Model Compression" (2006). The method of growing trees to a
        byte budget is our own.
    """,
}
