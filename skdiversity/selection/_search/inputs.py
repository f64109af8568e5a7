"""Check the arrays that a user passes, and gather them as evidence."""

from typing import Any

import numpy as np

from skdiversity._core.jit import kernel
from skdiversity._core.labels import (
    as_array,
    as_labels,
    code_dtype,
    factorize,
    look_up,
)
from skdiversity._core.parallel import run_threads
from skdiversity._core.validation import (
    SUM_TOLERANCE,
    check_mask,
    check_option,
    check_weights,
)
from skdiversity._predictions import (
    RULES,
    VOTE_RULES,
    check_comparable,
    check_ensemble_shape,
    check_predictions,
    check_rule,
    column_classes,
)
from skdiversity.selection._evidence import Evidence
from skdiversity.selection._search.ballots import pieces


def read_evidence(
    y_true: Any,
    y_pred: Any,
    *,
    rule: Any,
    member_weights: Any,
    sample_weight: Any,
    labels: Any,
    mask: Any,
    kinds: Any,
    genotypes: Any,
    distributions: Any,
    n_jobs: int | None,
) -> Evidence:
    """Return the evidence that ``select_members``' arguments describe."""
    check_option(rule, "rule", ("auto", *RULES))
    truth, outputs = as_labels(y_true, "y_true"), as_array(y_pred, "y_pred")
    if outputs.ndim == 3:
        check_ensemble_shape(outputs.shape, len(truth))
        y, classes = _match_columns(truth, outputs.shape[2], labels)
        codes, probas = _read_probas(outputs, n_jobs)
        rule = "mean" if rule == "auto" else rule
    elif rule in ("auto", *VOTE_RULES):
        given = check_predictions(truth, outputs, labels=labels)
        y, codes, classes, probas = given.truth, given.codes, given.classes, None
        y = np.where(y == len(classes), -1, y.astype(np.intp))
        if rule == "auto":
            rule = "plurality" if member_weights is None else "weighted_vote"
    else:
        raise ValueError(
            f"rule={rule!r} needs probabilities of shape (n_samples, n_members, "
            f"n_classes), got shape {outputs.shape}. Pass those, or use a vote."
        )
    pool_size = codes.shape[1]
    member_weights = check_weights(
        member_weights, pool_size, "member_weights", "member"
    )
    distributions = _check_distributions(distributions, pool_size)
    return Evidence(
        y=y,
        classes=classes,
        codes=codes,
        get_probas=None if probas is None else lambda: probas,
        rule=rule,
        member_weights=check_rule(rule, member_weights, pool_size),
        sample_weight=check_weights(sample_weight, len(y)),
        mask=None if mask is None else check_mask(mask, codes.shape),
        kinds=_check_kinds(kinds, pool_size),
        genotypes=_check_genotypes(genotypes, pool_size),
        get_distributions=None if distributions is None else lambda: distributions,
        n_jobs=n_jobs,
    )


def _match_columns(
    truth: np.ndarray, n_columns: int, labels: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Return each true label's column, or -1, and the columns' classes."""
    codes, found = factorize(truth, "y_true")
    classes = column_classes(found, labels, n_columns)
    check_comparable(found, classes, None)
    return look_up(found, classes, -1)[codes], classes


def _read_probas(
    outputs: np.ndarray, n_jobs: int | None
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the members' votes, and their probabilities unless all are 0 or 1."""
    if outputs.dtype.kind in "biuf":
        native = outputs.dtype in (np.float32, np.float64)
        probas = outputs if native else outputs.astype(np.float64)
        codes = np.empty(probas.shape[:2], code_dtype(probas.shape[2]))
        found = run_threads(
            lambda rows: _scan(probas[rows], codes[rows]),
            pieces(len(probas), probas[0].size),
            n_jobs,
        )
        valid, certain = np.all(found, axis=0)
        if valid:
            return codes, None if certain else probas
    raise ValueError(
        "y_pred of three dimensions must be probabilities: not negative, not NaN, and "
        "summing to 1 over the last axis. Apply a softmax to scores first."
    )


@kernel
def _scan(probas: np.ndarray, codes: np.ndarray) -> tuple[bool, bool]:
    """Write each top class; tell if all rows are distributions, and if all one-hot."""
    valid = certain = True
    for row in range(probas.shape[0]):
        for member in range(probas.shape[1]):
            total, top, code = 0.0, 0.0, 0
            for label in range(probas.shape[2]):
                value = probas[row, member, label]
                if value != 0:
                    total += value
                    valid &= value > 0
                    if value > top:
                        top, code = value, label
            codes[row, member] = code
            valid &= abs(total - 1) <= SUM_TOLERANCE
            certain &= top == 1 and total == 1
    return valid, certain


def _check_kinds(kinds: Any, pool_size: int) -> np.ndarray | None:
    if kinds is None:
        return None
    kinds = np.asarray(kinds, dtype=object)
    if kinds.shape != (pool_size,) or (kinds != kinds).any():
        raise ValueError(
            f"kinds must name one model type for each of the {pool_size} members, "
            f"none of them NaN; got shape {kinds.shape}."
        )
    return kinds


def _check_genotypes(genotypes: Any, pool_size: int) -> np.ndarray | None:
    if genotypes is None:
        return None
    table = _member_table(genotypes, "genotypes", pool_size)
    if table.min() < -1e-9 or table.max() > 1 + 1e-9:
        raise ValueError(
            "genotypes must lie in [0, 1], so that no hyperparameter outweighs the "
            "others. Scale each column by its bounds."
        )
    return table


def _check_distributions(distributions: Any, pool_size: int) -> np.ndarray | None:
    if distributions is None:
        return None
    table = _member_table(distributions, "distributions", pool_size)
    if table.min() < 0 or not table.any(axis=1).all():
        raise ValueError(
            "distributions must hold each round's sample weights: none negative, and "
            "not all zero."
        )
    return table


def _member_table(values: Any, name: str, pool_size: int) -> np.ndarray:
    table = as_array(values, name)
    shaped = table.ndim == 2 and len(table) == pool_size and table.size
    if not (shaped and table.dtype.kind in "biuf" and np.isfinite(table).all()):
        raise ValueError(
            f"{name} must be finite numbers in {pool_size} rows, one for each member; "
            f"got {table.dtype} of shape {table.shape}."
        )
    return table.astype(np.float64, copy=False)
