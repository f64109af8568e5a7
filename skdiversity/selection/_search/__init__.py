"""Searches, and the criteria by which they judge a subset of the pool.

A search (see ``searches.SEARCHES``) decides which subsets to try. A criterion (see
``criteria.criterion_factory``) gives each a loss. They meet in ``task.SearchTask``.
"""
