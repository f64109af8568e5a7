"""The documentation that the report and the displays share, written once."""

from skdiversity._core.docs import shared_docs

_Y_PRED = """
        y_pred : array-like of shape (n_samples, n_members[, n_classes]), or dict
            The members' labels, probabilities or values, on rows that they did not
            learn from; see :ref:`report_tables`.
"""
with_shared_docs = shared_docs(
    estimator="""
        estimator : fitted ensemble or list of fitted models
            Anything that :func:`~skdiversity.members.get_members` accepts.
    """,
    rows="""
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            Rows that the members did not learn from.
        y : array-like of shape (n_samples,)
            Their labels or targets.
    """,
    predictions="""
        y_true : array-like of shape (n_samples,)
            True labels or targets.
        $y_pred
    """.replace("$y_pred", _Y_PRED.strip()),
    y_pred=_Y_PRED,
    error_scoring="""
        scoring : str or callable, default=None
            Show each member's loss under this scorer, in place of its error rate or
            RMSE: one less the score or, for a name such as "neg_log_loss", the loss.
    """,
    scoring="""
        scoring : str, callable, list or dict, default=None
            What to judge by, as :func:`~sklearn.metrics.check_scoring` takes it. Of
            several, the first leads. By default R², accuracy or, if the classes are
            imbalanced, scores that see the rare ones; see :ref:`report_scoring`.
    """,
    sample_weight="""
        sample_weight : array-like of shape (n_samples,), default=None
            Row weights.
    """,
    labels="""
        labels : array-like of shape (n_classes,), default=None
            All the labels that the members can predict; see :ref:`measure_input`.
        pos_label : label, default=None
            The class whose probability a table with two axes holds; by default the
            greater label.
    """,
    mask="""
        mask : array-like of shape (n_samples, n_members) or "notna", default=None
            True where a member answered; "notna" takes missing values for abstentions.
            See :ref:`report_mask`.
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
