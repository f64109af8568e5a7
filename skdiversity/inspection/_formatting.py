"""Format numbers and lists for the report and the displays."""

import math
from collections.abc import Iterable, Sequence

from skdiversity.inspection._column_scorer import score_sign


def decimals(name: str, value: float) -> int:
    """Return the number of decimals for a score. A loss may have any scale."""
    if score_sign(name) > 0 or not 0 < abs(value) < math.inf:
        return 3
    return max(0, 2 - math.floor(math.log10(abs(value))))


def shown(name: str, *scores: float) -> list[str]:
    """Format scores with enough digits to tell them apart. Losses are positive."""
    values = [score_sign(name) * score + 0.0 for score in scores]
    marks = {*values, 0.0, 1.0}  # so that no score rounds to a perfect one
    least = decimals(name, scores[0])
    counts = [len({round(v, least + more) for v in marks}) for more in range(3)]
    return [f"{value:,.{least + counts.index(counts[-1])}f}" for value in values]


def gap(name: str, score: float, value: float) -> str:
    """Format a change in a score, with a sign and one digit more than the score."""
    return f"{value:{'+' * bool(value)},.{decimals(name, score) + 1}f}"


def percent(share: float) -> str:
    """Format a share, with enough digits to tell it from 0% and 100%."""
    return f"{share:.{len(shown('', share)[0]) - 4}%}"


def joined(items: Iterable[str]) -> str:
    """Join items as "a, b and c"."""
    *first, last = items
    return f"{', '.join(first)} and {last}" if first else last


def listed(items: Sequence[str], most: int = 5) -> str:
    """Join the first few items, and count the others."""
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(items[:most]) + rest
