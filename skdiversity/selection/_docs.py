"""The documentation that the selectors share, written once."""

from skdiversity._core.docs import shared_docs

_BLOCKS = {
    "estimator": """
        estimator : ensemble, default=None
            The pool to select from: any ensemble that
            :func:`~skdiversity.members.get_members` supports. The default is a
            ``RandomForestClassifier`` of 100 trees. It is cloned and fitted. To prune a
            fitted model, wrap it in :class:`~sklearn.frozen.FrozenEstimator`; the data
            passed to ``fit`` is then used to select its members.
    """,
    "refine": """
        refine : {"auto", "weights", "leaves", "trees"} or None, default="auto"
            How the kept members are refitted to make up for the dropped ones. None
            leaves them unchanged, as in the original papers. "weights" fits a
            non-negative weight for each member. "leaves" refits all the leaves of the
            kept trees jointly, and "trees" also regrows the trees, as
            :class:`ForestCompressor` does. "auto" means "leaves" for boosted trees, and
            "weights" for other boosted members or under monotone constraints. It means
            None for other pools, and whenever `combiner` is set. See :ref:`refining`.
    """,
    "scoring": """
        scoring : str, scorer, callable, list or dict, default=None
            The scores to preserve, in any form that
            :func:`~sklearn.metrics.check_scoring` accepts. ``n_members="auto"`` checks
            all of them. A search or a Pareto front optimises the first, while kappa
            pruning ranks members without them. If None, the size is chosen by accuracy,
            AUC and balanced accuracy for classifiers, and by R² for regressors.
    """,
    "tolerance": """
        tolerance : float, default=0.01
            The largest acceptable drop in each score with ``n_members="auto"``. The
            smallest size is kept that is within the tolerance, allowing for noise,
            provided that the sizes up to twice it are too. If there is no such size,
            the whole pool is kept. If the scores are too noisy to decide, fidelity to
            the pool's predictions is used instead. For a regression error, the
            tolerance is relative to the pool's error. See :ref:`auto_size`.
    """,
    "validation": """
        validation : {"auto", "train", "oob"}, float, int or splitter, default="auto"
            The validation set, on which members are selected. "train" uses the pool's
            training set, and "oob" each member's out-of-bag rows. A float holds out
            that fraction of the rows. A splitter must give one split, whose test set is
            used (for ``TimeSeriesSplit``, the last split is taken). "auto" means
            "train" for frozen, bootstrapped and boosted pools. It means 0.25 for other
            pools, whose members may fit their training set perfectly or whose
            calibration or threshold needs held-out data. The pool is never refitted
            after selection.

            A voting ensemble of named models also accepts a number of folds, or any
            splitter. It is then fitted on all rows, and its members are selected on
            their out-of-fold predictions.
    """,
    "combiner": """
        combiner : str, default="auto"
            How the kept members' predictions are combined: a rule of
            :func:`~skdiversity.members.combine`. "auto" uses the pool's own rule and
            weights. The final estimator of a stack is refitted on the validation set.
    """,
    "running": """
        output : {"auto", "proba", "label"}, default="auto"
            What ``transform`` returns. "auto" gives a regressor's predicted values, and
            a classifier's probabilities if the members have them, or else its labels.
        memory : str, joblib.Memory or None, default=None
            Used to cache the fitted pool, so that a grid search over the selector's
            parameters fits the pool only once per fold. If rows are held out, caching
            requires an integer `random_state`.
        n_jobs : int, default=None
            Number of joblib workers for prediction and selection. A pool passed as
            `estimator` is fitted with its own ``n_jobs``.
        random_state : int, RandomState or None, default=None
            Controls the validation split and the selection. It also seeds the pool, if
            the pool's own ``random_state`` is None.
        verbose : int, default=0
            If positive, progress messages are printed.
    """,
    "fit_arguments": """
        sample_weight : array-like of shape (n_samples,), default=None
            Sample weights, used both to fit the pool and to select members.
        groups : array-like of shape (n_samples,), default=None
            Group labels. Rows of the same group are never divided between the training
            and validation sets.
        X_val : array-like, sparse matrix or frame, default=None
            An explicit validation set, used instead of `validation`.
        y_val : array-like, default=None
            Class labels or targets of the validation set.
        sample_weight_val : array-like, default=None
            Sample weights of the validation set.
        **metadata : dict
            Metadata that the pool requests, if :ref:`metadata routing <routing>` is
            enabled.
    """,
    "regression": """
        regression : bool, default=False
            Whether `y_true` holds regression targets and `y_pred` the predictions of
            regressors, with an extra axis if there are several outputs. If False,
            integers are treated as class labels.
    """,
    "kappa_sources": """
        The method is our reading of Margineantu and Dietterich, "Pruning Adaptive
        Boosting" (1997). The kappa-error plot is shown in:
    """,
    "search_sources": """
        The searches are our reading of their authors' methods; see :ref:`searches`.
        Overproduce and select, and selection by genotype, are from:
    """,
    "attributes": """
        selected_ : ndarray of shape (n_kept,)
            Indices of the kept members in the pool, in order of selection.
        weights_ : ndarray of shape (n_kept,)
            Weights of the kept members. Each is the member's weight in the pool times
            the number of times it was selected, or the weight fitted by
            ``refine="weights"``. Members with refitted leaves all have weight 1.
        estimators_ : list of estimators
            The kept members, in the same order. For gradient boosting rounds and for
            AdaBoost's refitted trees, it holds their indices in the model returned by
            :meth:`to_sklearn` instead.
        pool_size_ : int
            Number of members in the pool before pruning.
        size_search_ : dict
            The results of the search made by ``n_members="auto"``. ``"n_members"``
            holds the sizes tried. Each score, and always a classifier's accuracy, has a
            key such as ``"roc_auc"`` for its held-out value at each size, and
            ``"pool_roc_auc"`` for the full pool's. ``"se_roc_auc"`` is the standard
            error of their difference. The size was chosen on these scores, so they are
            optimistic estimates for it. They are NaN for a frozen gradient booster that
            is given its own training set.
        classes_ : ndarray of shape (n_classes,)
            The class labels. Only defined for classifiers.
        n_features_in_ : int
            Number of features seen during ``fit``.
        feature_names_in_ : ndarray of str
            Names of the features seen during ``fit``. Only defined if X has them.
    """,
}

with_shared_docs = shared_docs(**_BLOCKS)
