"""The lower bound on kappa in a kappa-error diagram."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from skdiversity._core.docs import shared_docs
from skdiversity._core.validation import check_option
from skdiversity.theory._checks import check_numbers


@shared_docs()
def kappa_error_bound(error: ArrayLike, *, output: str = "oracle") -> Any:
    """Return the lowest kappa that a pair of members can have at a mean error.

    Kuncheva's bound: with ``e`` the mean of the two members' error rates,
    ``kappa >= 1 - 1 / (1 - e)`` up to ``e = 1/2``. Beyond that, oracle kappa is
    at least ``1 - 1 / e``, while label kappa can be -1. So accurate members
    cannot be very diverse. The bound is tight for ``0 < e < 1``.

    Parameters
    ----------
    error : float or array-like of any shape
        Mean error of the two members, in [0, 1].
    output : {"oracle", "label"}, default="oracle"
        Whether kappa compares right and wrong, as :func:`~skdiversity.metrics.kappa`
        does, or the labels, as :func:`~skdiversity.metrics.label_kappa` does. With
        only two classes, label kappa obeys the "oracle" bound too.

    Returns
    -------
    float or ndarray of the shape of ``error``
        The lowest kappa, in [-1, 0].

    References
    ----------
    Our reading of Kuncheva's bound (2013). The diagram is described in:

    $kuncheva

    Examples
    --------
    >>> from skdiversity.theory import kappa_error_bound
    >>> kappa_error_bound([0.2, 0.5, 0.8])
    array([-0.25, -1.  , -0.25])
    >>> kappa_error_bound(0.8, output="label")
    -1.0
    """
    check_option(output, "output", ("oracle", "label"))
    e = check_numbers(error, "error")
    e = np.minimum(e, 1 - e if output == "oracle" else 0.5)
    bound = 1 - 1 / (1 - e)
    return bound if bound.ndim else float(bound)
