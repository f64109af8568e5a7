"""What a report's numbers suggest. Each sentence names the numbers that it rests on."""

from collections.abc import Iterator, Sequence

import numpy as np

from skdiversity.inspection._findings import Findings
from skdiversity.inspection._uncertainty import ALPHA

# The loss of accuracy that counts as small, as it does for the selectors.
_TOLERANCE = 0.01
# Where one class dominates, 0.01 can be all that the ensemble has learnt.
_SHARE_OF_LEAD = 0.1
_FEW_ROWS = 100


def advise(report: Findings, is_own_rule: bool, votes: bool) -> list[str]:
    """Return the advice, most useful first."""
    if report.warning is not None:
        return ["Run the report again on rows that no member has learnt from."]
    advice = [*_on_commonest_class(report), *_on_gain(report)]
    if is_own_rule:
        advice += [*_on_size(report), *_on_members(report)]
    else:
        advice.append(
            "To learn whether members can go, refit the combiner without them: "
            "pruning_curve does so for a stack."
        )
    advice += [
        *_on_duplicates(report, votes and is_own_rule),
        *_on_shared_errors(report),
    ]
    if report.n_samples < _FEW_ROWS:
        advice.append(f"{report.n_samples} rows settle little. Use more if you can.")
    return advice


def _on_commonest_class(report: Findings) -> Iterator[str]:
    ensemble, commonest = report.accuracy["value"][0], report._details["commonest"]
    if commonest < 1 - 1e-9 and ensemble - commonest < 2 * _TOLERANCE:
        yield (
            f"Always naming the commonest class scores {commonest:.3f}, and the "
            f"ensemble {ensemble:.3f}. If rarer classes matter, accuracy hides them: "
            'pass sample_weight=compute_sample_weight("balanced", y), from '
            "sklearn.utils.class_weight."
        )


def _on_gain(report: Findings) -> Iterator[str]:
    ensemble, _, best, _ = report.accuracy["value"]
    names = report.members["member"]
    name = names[int(np.argmax(report.members["accuracy"]))]
    scores = f"({ensemble:.3f} against {best:.3f} for member {name})"
    p_value, picked = report._details["p_best"], report._details["picked"]
    if ensemble > best and p_value < ALPHA:
        yield f"Combining pays: the ensemble beats its best member {scores}."
    # The best of many members flatters itself on the rows that picked it.
    elif ensemble < best and p_value < ALPHA / len(names):
        yield (
            f"The ensemble is worse than its best member {scores}. Try that member "
            "alone, other weights, or a selector."
        )
    elif ensemble > picked and report._details["p_picked"] < ALPHA:
        yield (
            f"Combining pays: the ensemble scores {ensemble:.3f}, and a member picked "
            f"as the best on other rows {picked:.3f}. The {best:.3f} of member {name} "
            "is flattered by picking it on these rows."
        )
    else:
        yield (
            f"These rows cannot tell the ensemble from its best member {scores}. "
            "Compare the two on other rows: one model may be enough."
        )


def _on_size(report: Findings) -> Iterator[str]:
    sizes, accuracy = report.growth["n_members"], report.growth["accuracy"]
    shortfall, clear = report.growth["shortfall"], report.growth["beyond_chance"]
    halves = [i for i, size in enumerate(sizes) if 2 * size <= sizes[-1]]
    # Among a handful of members, the order is an accident and each has its own line.
    if sizes[-1] < 10 or not halves:
        return
    lead = accuracy[-1] - report._details["commonest"]
    tolerance = np.clip(_SHARE_OF_LEAD * lead, 0, _TOLERANCE)
    enough = [i for i in halves if max(shortfall[i:]) <= tolerance]
    # Otherwise quote the first size, from half on, that falls short.
    short = (i for i in range(halves[-1], len(sizes)) if shortfall[i] > tolerance)
    at = enough[0] if enough else next(short)
    first = "first member scores" if sizes[at] == 1 else f"first {sizes[at]:,} score"
    fact = f"the {first} {accuracy[at]:.3f}, and all {sizes[-1]:,} {accuracy[-1]:.3f}"
    if enough:
        loss = ", a small loss but beyond chance" * (clear[at] and shortfall[at] > 0)
        yield (
            f"It looks redundant: {fact}{loss}. Check a smaller ensemble, or a "
            "selector, with pruning_curve before you cut."
        )
    elif clear[at]:
        yield (
            f"The later members are not idle: {fact}. Simply cutting it costs "
            "accuracy; pruning_curve shows whether a selector loses less."
        )
    else:
        yield (
            f"It is unclear whether it is redundant: {fact}, a gap that chance could "
            "give on these rows. pruning_curve would tell more."
        )


def _on_members(report: Findings) -> Iterator[str]:
    names, effect = report.members["member"], np.array(report.members["contribution"])
    clear = np.flatnonzero(report.members["beyond_chance"])
    clear = clear[np.argsort(-np.abs(effect[clear]), kind="stable")]
    help_, harm = (
        [f"{names[i]} ({abs(effect[i]):.3f})" for i in clear if sign * effect[i] > 0]
        for sign in (1, -1)
    )
    if help_:
        yield f"These members matter (accuracy lost without each): {listed(help_)}."
    if harm:
        yield (
            f"These members hurt (accuracy won without each): {listed(harm)}. Try "
            "dropping one at a time, and confirm on other rows."
        )
    if not effect.any():
        yield "No member stands out: dropping any one leaves accuracy as it is."
    elif not len(clear):
        yield (
            "No member stands out: dropping any one moves accuracy by at most "
            f"{np.abs(effect).max():.4f}, which chance could explain."
        )


def _on_duplicates(report: Findings, votes: bool) -> Iterator[str]:
    if copies := sum(len(group) - 1 for group in report.duplicates):
        repeat = "member repeats" if copies == 1 else "members repeat"
        fix = (
            "One of each group, given the group's total weight, would vote the same "
            "on these rows. Simply dropping the copies can change it."
            if votes
            else "Their probabilities may still differ, so test before you drop any."
        )
        yield f"{copies:,} {repeat} another's labels on every row. {fix}"


def _on_shared_errors(report: Findings) -> Iterator[str]:
    ensemble, _, _, oracle = report.accuracy["value"]
    if (1 - ensemble) * report.n_samples >= 10 and 1 - oracle >= (1 - ensemble) / 2:
        yield (
            f"On {(1 - oracle) / (1 - ensemble):.0%} of the ensemble's errors every "
            "member is wrong, so dropping members is unlikely to mend those. Try other "
            "kinds of member or other features, and check those rows' labels."
        )


def listed(items: Sequence[str], most: int = 5) -> str:
    """Join the first few items, and count the others."""
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(items[:most]) + rest
