"""The documentation that the report and the displays share, written once."""

from skdiversity._core.docs import shared_docs

_Y_PRED = """
        y_pred : array-like of shape (n_samples, n_members[, n_classes]), or dict
            The members' labels, probabilities or values, on held-out or out-of-fold
            data; see :ref:`report_tables`.
"""
with_shared_docs = shared_docs(
    estimator="""
        estimator : fitted ensemble or list of fitted models
            Anything that :func:`~skdiversity.members.get_members` accepts.
    """,
    rows="""
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            Held-out data, which the members were not fitted on.
        y : array-like of shape (n_samples,)
            True labels or targets.
    """,
    predictions="""
        y_true : array-like of shape (n_samples,)
            True labels or targets.
        $y_pred
    """.replace("$y_pred", _Y_PRED.strip()),
    y_pred=_Y_PRED,
    error_scoring="""
        scoring : str or callable, default=None
            Show each member's loss under this scorer instead of its error rate or RMSE.
            The loss is ``1 - score``, or ``-score`` for a name such as "neg_log_loss".
    """,
    scoring="""
        scoring : str, callable, list or dict, default=None
            One or more metrics, as for :func:`~sklearn.metrics.check_scoring`. The
            first is the main score. By default R², accuracy, or metrics suited to class
            imbalance if there is any; see :ref:`report_scoring`.
    """,
    sample_weight="""
        sample_weight : array-like of shape (n_samples,), default=None
            Sample weights.
    """,
    labels="""
        labels : array-like of shape (n_classes,), default=None
            All the labels that the members can predict; see :ref:`measure_input`.
        pos_label : label, default=None
            The class whose probabilities a two-dimensional `y_pred` holds; by default
            the greater label.
    """,
    mask="""
        mask : array-like of shape (n_samples, n_members) or "notna", default=None
            True where a member answered; "notna" treats missing values as abstentions.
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
