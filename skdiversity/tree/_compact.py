"""The compact model: a few kilobytes of trees, with prediction and export methods."""

from functools import cached_property
from importlib.util import find_spec
from typing import Any

import numpy as np
from scipy.sparse import issparse
from scipy.special import expit
from sklearn.utils.metaestimators import available_if

from skdiversity._core.memory import BATCH, batches
from skdiversity._core.parallel import run_threads
from skdiversity._core.storage import Versioned
from skdiversity.tree._export.c import to_c
from skdiversity.tree._format.file import MAX_BYTES, read_model
from skdiversity.tree._model.columns import as_table

_ROWS_A_CALL = 2**13  # enough to amortise a call, yet few enough to share among threads
_SIGNS = np.array([-1.0, 1.0])


def _classifies(model: "CompactModel") -> bool:
    if model._cached_contents.classes is None:
        raise AttributeError("This CompactModel is a regressor. Call predict.")
    return True


class CompactModel(Versioned):
    """A sum of small trees with a compact file format and fast prediction.

    Get one as the ``model_`` of a
    :class:`~skdiversity.compression.CompressedClassifier` or
    :class:`~skdiversity.compression.CompressedRegressor`, or from
    :meth:`from_bytes`. It accepts the columns that it was fitted on, as arrays, sparse
    matrices, or pandas and polars DataFrames with strings, categories, datetimes and
    missing values. Categories are matched regardless of case, extra whitespace and
    leading zeros. An unseen category is treated like the categories that no split uses.

    Read more in :doc:`/compact_model`.

    Parameters
    ----------
    data : bytes-like
        The output of :meth:`to_bytes`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels. Not defined for a regressor.
    n_features_in_ : int
        The number of input features.
    n_trees : int
        The number of trees.
    n_leaves : int
        The number of leaves in all the trees together.

    References
    ----------
    The file format and the way of predicting are our own.
    """

    def __init__(self, data: bytes) -> None:
        if not isinstance(data, bytes | bytearray | memoryview):
            raise TypeError(
                f"A compact model is read from bytes; got {type(data).__name__}. For a "
                "file, pass pathlib.Path(name).read_bytes()."
            )
        if (size := memoryview(data).nbytes) > MAX_BYTES:
            raise ValueError(
                f"A compact model has at most {MAX_BYTES:,} bytes, and this data is "
                f"too large at {size:,} bytes. Pass the output of to_bytes()."
            )
        self._data = bytes(data)
        self._cached_contents = read_model(self._data)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._cached_contents = read_model(self._data)

    def __repr__(self) -> str:
        return (
            f"<CompactModel: {self.n_trees:,} trees, {self.n_leaves:,} leaves, "
            f"{len(self._data):,} bytes>"
        )

    @classmethod
    def from_bytes(cls, data: bytes) -> "CompactModel":
        """Load a model. The data is fully validated, and no code in it is executed.

        Parameters
        ----------
        data : bytes-like
            The output of :meth:`to_bytes`.

        Returns
        -------
        CompactModel
            A model with exactly the same predictions as the one that was saved.

        Raises
        ------
        ValueError
            If the data is truncated, altered, too large or of a newer format.
        """
        return cls(data)

    def to_bytes(self) -> bytes:
        """Serialise the model, including everything that it needs to predict.

        Returns
        -------
        bytes
            The model's file, in the format specified in :doc:`/compact_model`.
        """
        return self._data

    @property
    def classes_(self) -> np.ndarray:
        """The labels, in the order of the columns of ``predict_proba``."""
        _classifies(self)
        return np.array(self._cached_contents.classes)

    @property
    def n_features_in_(self) -> int:
        """The number of input features."""
        return self._cached_contents.columns.n_features

    @property
    def n_trees(self) -> int:
        """The number of trees."""
        return len(self._cached_contents.trees)

    @property
    def n_leaves(self) -> int:
        """The number of leaves in all the trees together."""
        return sum(len(tree.values) for tree in self._cached_contents.trees)

    def predict(self, X: Any, *, n_jobs: int | None = None) -> np.ndarray:
        """Predict a label or a value for each row.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            Input samples, with the columns that the model was fitted on, in that order.
            Another order is accepted if the file has room for the column names.
        n_jobs : int, default=None
            The number of threads, as in scikit-learn.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
            The predicted labels or values. A tie goes to the first class.
        """
        contents, scores = self._cached_contents, self._scores(X, n_jobs)
        if contents.classes is None:
            if contents.log_link:
                with np.errstate(over="ignore"):
                    np.exp(scores, out=scores)
            if contents.bounds:
                scores.clip(*contents.bounds, out=scores)
            return scores[:, 0] if scores.shape[1] == 1 else scores
        if len(contents.classes) == 2:
            return contents.classes.take(scores[:, 0] > contents.cutoff)
        return contents.classes.take(scores.argmax(axis=1))

    @available_if(_classifies)
    def predict_proba(self, X: Any, *, n_jobs: int | None = None) -> np.ndarray:
        """Predict the probability of each class.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            Input samples, with the columns that the model was fitted on, in that order.
            Another order is accepted if the file has room for the column names.
        n_jobs : int, default=None
            The number of threads, as in scikit-learn.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The probabilities, in the order of ``classes_``.
        """
        return self._scores(X, n_jobs, proba=True)

    @available_if(_classifies)
    def decision_function(self, X: Any, *, n_jobs: int | None = None) -> np.ndarray:
        """Return the raw scores, whose softmax gives the probabilities.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            Input samples, with the columns that the model was fitted on, in that order.
            Another order is accepted if the file has room for the column names.
        n_jobs : int, default=None
            The number of threads, as in scikit-learn.

        Returns
        -------
        ndarray of shape (n_samples, n_classes) or (n_samples,)
            With two classes, the log-odds of the second class minus the decision
            threshold, so that a positive score predicts the second class.
        """
        contents, scores = self._cached_contents, self._scores(X, n_jobs)
        return scores[:, 0] - contents.cutoff if len(self.classes_) == 2 else scores

    def encode(self, X: Any) -> np.ndarray:
        """Encode X as the numeric array that the C and ONNX exports take as input.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            Input samples, with the columns that the model was fitted on, in that order.
            Another order is accepted if the file has room for the column names.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            Categories become integer codes, or -1 if the model does not store them.
            Times become seconds, missing values NaN, and unused columns 0. The dtype is
            float32, unless the model has thresholds that need float64.
        """
        X, contents = as_table(X), self._cached_contents
        columns = contents.columns
        coded = columns.encode(X)
        dtype = np.float64 if contents.double_columns() else np.float32
        rows = np.zeros((len(coded), columns.n_features), dtype)
        with np.errstate(over="ignore"):
            rows[:, list(columns.read)] = coded
        return rows

    def to_c(self, name: str = "model") -> str:
        """Export the model as one C99 or C++ source file that uses no heap memory.

        It defines ``void model_predict(const float *row, float *out)``, which writes
        the probabilities or the predicted value, and for a classifier ``int
        model_classify(const float *row)``, which returns an index into ``classes_``.
        A comment at the top explains how to encode a row, as :meth:`encode` does.

        A model whose thresholds need float64 has only ``model_predict_double`` and
        ``model_classify_double``, which take doubles. A regressor whose predictions
        would lose too much precision in float32 has only ``model_predict_precise``,
        which writes doubles. Neither compiles on platforms where a double has 32 bits.

        Parameters
        ----------
        name : str, default="model"
            A C identifier, used as the prefix of every symbol.

        Returns
        -------
        str
            The source, in ASCII.
        """
        return to_c(self._cached_contents, name)

    def to_onnx(self) -> Any:
        """Export the model as an ONNX graph of standard operators. Requires onnx.

        The input ``X`` takes the output of :meth:`encode`, and the metadata describes
        that encoding. A classifier's outputs are ``label`` and ``probabilities``. A
        regressor's is ``variable``, of shape (n_samples, n_outputs), which is float64
        if float32 would lose too much precision.

        Returns
        -------
        onnx.ModelProto
            A graph in opsets ``ai.onnx`` 16 and ``ai.onnx.ml`` 3.
        """
        if not find_spec("onnx"):
            raise ImportError(
                "to_onnx needs onnx. Install it with: pip install 'skdiversity[onnx]'"
            )
        from skdiversity.tree._export.onnx import to_onnx

        return to_onnx(self._cached_contents)

    @cached_property
    def _cached_kernels(self) -> tuple[Any, Any, tuple]:
        from skdiversity.tree._model.predictor import add_trees, build_tables, softmax

        return add_trees, softmax, tuple(build_tables(self._cached_contents))

    def _scores(self, X: Any, n_jobs: int | None, proba: bool = False) -> np.ndarray:
        """Return the sums of the trees, or with ``proba`` the probabilities."""
        X, contents = as_table(X), self._cached_contents
        add_trees, softmax, tables = self._cached_kernels
        scores = np.empty((X.shape[0], len(contents.bias)))
        binary = proba and contents.classes is not None and len(contents.classes) == 2
        result = np.empty((len(scores), 2)) if binary else scores
        whole = None if issparse(X) else contents.columns.locate(X)

        def fill(rows: slice) -> None:
            if whole is None:
                add_trees(*contents.columns.locate(X[rows]), scores[rows], tables)
            else:
                add_trees(whole[0][rows], whole[1], scores[rows], tables)
            if binary:
                expit(scores[rows] * _SIGNS, out=result[rows])
            elif proba:
                softmax(scores[rows])

        if len(scores) <= 1:
            fill(slice(None))
        else:
            # A row's memory grows with its dense columns, and its time with the file
            # size.
            row_bytes = max(8 * len(contents.columns.read), len(self._data) // 16)
            limit = min(_ROWS_A_CALL * row_bytes, BATCH)
            run_threads(fill, batches(len(scores), row_bytes, limit), n_jobs)
        return result
