"""The documentation that the report and the displays share, written once."""

from skdiversity._core.docs import shared_docs

with_shared_docs = shared_docs(
    estimator="""
        estimator : fitted ensemble or list of fitted classifiers
            Anything that :func:`~skdiversity.members.get_members` accepts.
    """,
    rows="""
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            Rows that the members did not learn from.
        y : array-like of shape (n_samples,)
            Their labels.
    """,
    predictions="""
        y_true : array-like of shape (n_samples,)
            True labels.
        y_pred : array-like of shape (n_samples, n_members[, n_classes])
            The members' labels, or their probabilities.
    """,
    error_scoring="""
        scoring : str or callable, default=None
            Show each member's loss under this scorer, in place of its error rate: one
            less the score or, for a name such as "neg_log_loss", the loss itself.
    """,
    scoring="""
        scoring : str, callable, list or dict, default=None
            What to judge by, as :func:`~sklearn.metrics.check_scoring` takes it. Of
            several, the first leads. By default accuracy or, if the classes are
            imbalanced, scores that see the rare ones; see :ref:`report_scoring`.
    """,
    sample_weight="""
        sample_weight : array-like of shape (n_samples,), default=None
            Row weights.
    """,
    labels="""
        labels : array-like of shape (n_classes,), default=None
            All the labels that the members can predict; see :ref:`measure_input`.
    """,
    names="""
        names : list of str, default=None
            The members' names; by default a frame's columns, or their positions.
    """,
    n_jobs="""
        n_jobs : int, default=None
            Number of joblib workers.
    """,
    ax="""
        ax : matplotlib Axes, default=None
            Where to draw; by default a new figure.
    """,
    plot_options="""
        **plot_options : dict
            Passed to :meth:`plot`, such as ``ax``.
    """,
)
