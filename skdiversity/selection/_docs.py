"""The documentation that the selectors share, written once."""

from skdiversity._core.docs import shared_docs

_BLOCKS = {
    "estimator": """
        estimator : ensemble, default=None
            The pool: any ensemble that :func:`~skdiversity.members.get_members` reads,
            by default a random forest of 100 trees. It is cloned and fitted. Wrap a
            fitted one in :class:`~sklearn.frozen.FrozenEstimator` to use it as it is;
            ``fit``'s rows then do the selecting.
    """,
    "refine": """
        refine : {"auto", "weights", "leaves", "trees"} or None, default="auto"
            How the kept members make up for the dropped ones. None leaves them as they
            are, as the papers do. "weights" fits a non-negative weight for each.
            "leaves" fits all the leaves of the kept trees jointly, and "trees" also
            regrows them, as :class:`ForestCompressor` does. "auto" is "leaves" for
            boosted trees, "weights" for other boosted members and under monotone
            constraints, and None for other pools or another `combiner`. See
            :ref:`refining`.
    """,
    "scoring": """
        scoring : str, scorer, callable, list or dict, default=None
            What must not be lost, as :func:`~sklearn.metrics.check_scoring` takes it.
            ``n_members="auto"`` keeps every score named, and a search optimises the
            first. None keeps accuracy, AUC and balanced accuracy, or R².
    """,
    "tolerance": """
        tolerance : float, default=0.01
            With ``n_members="auto"``, how much of each score may be lost. The smallest
            size is kept that is within it, allowing for noise, and stays so up to twice
            that size; or else the whole pool. Where the labels are too noisy to tell,
            fidelity to the pool decides.
            For a regression's error, it is a share of the pool's. See :ref:`auto_size`.
    """,
    "validation": """
        validation : {"auto", "train", "oob"}, float, int or splitter, default="auto"
            Which rows select: the pool's training rows, each member's out-of-bag rows,
            a held-out fraction, or the test side of a splitter's one split (the last,
            for ``TimeSeriesSplit``). "auto" is "train" for frozen, bootstrapped and
            boosted pools, and 0.25 for others, whose members may be perfect on their
            training rows or whose wrappers need fresh ones. The pool is never refitted
            after selecting. A vote of named models also takes a number of folds, or
            any splitter: it learns from all rows, and out-of-fold outputs select.
    """,
    "combiner": """
        combiner : str, default="auto"
            A rule of :func:`~skdiversity.members.combine`. "auto" keeps the pool's own
            rule and weights; a stack's final estimator is refitted on the selecting
            rows.
    """,
    "running": """
        output : {"auto", "proba", "label"}, default="auto"
            What ``transform`` gives. "auto" is probabilities, if the members have them,
            and regressors' values.
        memory : str, joblib.Memory or None, default=None
            A cache for the fitted pool, so that a grid over selector settings fits it
            once a fold. A hold-out needs an integer `random_state` for that.
        n_jobs : int, default=None
            Number of joblib workers for predicting and selecting. A pool that you pass
            is fitted with its own ``n_jobs``.
        random_state : int, RandomState or None, default=None
            Seeds the hold-out, the selection, and a pool that has no seed of its own.
        verbose : int, default=0
            Above zero, print progress.
    """,
    "fit_arguments": """
        sample_weight : array-like of shape (n_samples,), default=None
            Row weights, for both fitting and selecting.
        groups : array-like of shape (n_samples,), default=None
            Groups of rows that a hold-out must keep together.
        X_val : array-like, sparse matrix or frame, default=None
            Rows to select on, in place of `validation`.
        y_val : array-like, default=None
            Their labels or targets.
        sample_weight_val : array-like, default=None
            Their weights.
        **metadata : dict
            With :ref:`metadata routing <routing>` on, what the pool requests.
    """,
    "regression": """
        regression : bool, default=False
            Whether `y_true` holds targets and `y_pred` regressors' values, with any
            further axis for several outputs. Whole numbers are otherwise classes.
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
            The kept members' positions in the pool, in order of choice.
        weights_ : ndarray of shape (n_kept,)
            Their weights: each one's own, times the number of times it was chosen, or
            those that ``refine="weights"`` fitted. Refitted leaves all weigh 1.
        estimators_ : list of estimators
            The kept members, in the same order. For rounds of gradient boosting, and
            AdaBoost's refitted trees, these are their numbers in :meth:`to_sklearn`.
        pool_size_ : int
            Number of members that the pool had.
        size_search_ : dict
            With ``n_members="auto"``: the ``"n_members"`` tried and, for each score
            and a classifier's accuracy, their values (as ``"roc_auc"``) and the pool's
            (``"pool_roc_auc"``) on the rows held back. ``"se_roc_auc"`` is the standard
            error of the difference. These chose the size, so they flatter it.
        classes_ : ndarray of shape (n_classes,)
            The labels, if the pool classifies.
        n_features_in_ : int
            Number of columns seen in ``fit``.
        feature_names_in_ : ndarray of str
            Their names, if X had any.
    """,
}

with_shared_docs = shared_docs(**_BLOCKS)
