"""Bring the state of a stored report up to date."""

from typing import Any

import numpy as np

_ROSTER = ("member", "weight", "coverage", "error_if_answered")


def migrate(state: dict[str, Any], found: int) -> None:
    """Formats 1 and 2 stored the views as tables, and the private fields in a dict."""
    if found >= 3:
        return
    accuracy, members, growth, details = map(
        state.pop, ("accuracy", "members", "growth", "_details")
    )
    if found == 1:  # Format 1 had no score but accuracy.
        summary = {key: [*column[:3], np.nan] for key, column in accuracy.items()}
        summary["of"][3], summary["value"][3] = "constant guess", details["commonest"]
        tables = {"members": _as_scores(members), "growth": _as_scores(growth)}
        state["scores"] = {"accuracy": {"summary": summary, **tables}}
        state.update(scoring="accuracy", classes={}, constant=[], blend={})
    oracle = (np.nan,) * 3
    if accuracy:
        oracle = tuple(accuracy[key][3] for key in ("value", "low", "high"))
        for end in ("low", "high"):
            state["scores"]["accuracy"]["summary"][end][1] = accuracy[end][1]
    state.update(
        n_labelled=state["n_samples"],
        panel={},
        _roster={key: members[key] for key in _ROSTER if key in members},
        _boosting=None,
        _read=details.get("read", ["accuracy"]),
        _tests=details.get("tests", {}),
        _is_own_scoring="score" in members,
        _is_imbalanced=details.get("is_imbalanced", False),
        _oracle=oracle,
        _copies_by=details.get("copies_by", "labels"),
        _flat=details.get("flat", []),
        _paired=details["paired"],
        _likeness=details.get("likeness", "label_kappa"),
        _similarity=details["kappa"],
        _distances=details["distances"],
    )


def _as_scores(table: dict[str, Any]) -> dict[str, Any]:
    return {
        "score" if key == "accuracy" else key: column
        for key, column in table.items()
        if key != "weight"
    }
