"""How the report writes numbers and lists."""

from collections.abc import Iterable, Sequence

from skdiversity.inspection._scorers import score_sign


def shown(name: str, *scores: float) -> list[str]:
    """Write scores, a loss without its minus, in enough digits to tell them apart."""
    values = [score_sign(name) * score + 0.0 for score in scores]
    marks = {*values, 0.0, 1.0}  # nor may a score pass for perfect
    enough = (
        d
        for d in (3, 4)
        if len({round(v, d) for v in marks}) == len({round(v, 5) for v in marks})
    )
    digits = next(enough, 5)
    return [f"{value:.{digits}f}" for value in values]


def percent(share: float) -> str:
    """Write a share, in enough digits to tell it from none and from all."""
    return f"{share:.{len(shown('', share)[0]) - 4}%}"


def joined(items: Iterable[str]) -> str:
    """Write "a, b and c"."""
    *first, last = items
    return f"{', '.join(first)} and {last}" if first else last


def listed(items: Sequence[str], most: int = 5) -> str:
    """Join the first few items, and count the others."""
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(items[:most]) + rest
