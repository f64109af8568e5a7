"""The kept members' outputs as features for a later step."""

from typing import Any

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin

from skdiversity.members._mixin import EnsembleMixin


class EnsembleTransformerMixin(EnsembleMixin, TransformerMixin):
    """Adds ``transform`` to an ensemble that has the parameter ``output``."""

    output: str

    def transform(self, X: Any) -> np.ndarray:
        """Return the kept members' outputs, as features for a later step.

        On the rows that the members learnt from, these are too good. Freeze a pool
        that was fitted on other rows, or stack, as the manual's pitfalls page shows.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            Rows to transform.

        Returns
        -------
        ndarray of shape (n_samples, n_features_out)
            Each member's probabilities in turn (with two classes, only the second's),
            or each member's label as its position in ``classes_``; or each
            regressor's values in turn.
        """
        members = self._members_for(X)
        if members.is_regression:
            values = members.predict_members(X, n_jobs=self._n_jobs)
            return values.reshape(len(values), -1)
        if not self._gives_probas():
            return members.predict_codes(X, n_jobs=self._n_jobs).astype(np.float64)
        probas = members.predict_members_proba(X, n_jobs=self._n_jobs)
        return probas[:, :, self._output_classes()].reshape(len(probas), -1)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the columns of :meth:`transform`.

        Parameters
        ----------
        input_features : array-like of str, default=None
            Only checked against the columns seen in ``fit``.

        Returns
        -------
        ndarray of str
            ``<selector>_<member>_<class>`` for probabilities, and likewise for a
            regressor's several outputs; otherwise ``<selector>_<member>``.
        """
        members = self.__skdiversity_members__()
        if input_features is not None and hasattr(self, "n_features_in_"):
            OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        names = [f"{type(self).__name__.lower()}_{name}" for name in members.names]
        if self._gives_probas():
            classes = self.classes_[self._output_classes()]
            names = [f"{name}_{label}" for name in names for label in classes]
        elif (width := members.n_outputs or 1) > 1:
            names = [f"{name}_{output}" for name in names for output in range(width)]
        return np.array(names, dtype=object)

    def _gives_probas(self) -> bool:
        return self.output != "label" and self._members.has_proba

    def _output_classes(self) -> slice:
        return slice(1 if len(self.classes_) == 2 else 0, None)
