"""Teach a small model to answer as a large one does."""

from skdiversity._core.storage import publish

__all__: list[str] = []

publish(globals())
