"""Slow, obvious versions of what skdiversity.theory computes."""

from itertools import combinations, product

import numpy as np
from scipy.optimize import linprog


def votes(n_members):
    return np.array(list(product([0, 1], repeat=n_members)))


def majority(y_pred):
    return 2 * y_pred.sum(axis=1) > y_pred.shape[1]


def q_matrix(right, weight):
    """Yule's Q of every pair; ``weight`` may hold one distribution in each row."""
    n_members = right.shape[1]
    q = np.ones((*np.shape(weight)[:-1], n_members, n_members))
    for i, j in combinations(range(n_members), 2):
        x, y = right[:, i] == 1, right[:, j] == 1
        a, b, c, d = (weight @ cell for cell in (x & y, x & ~y, ~x & y, ~x & ~y))
        q[..., i, j] = q[..., j, i] = (a * d - b * c) / (a * d + b * c)
    return q


def mean_q(right, weight):
    i, j = np.triu_indices(right.shape[1], 1)
    return q_matrix(right, weight)[..., i, j].mean(axis=-1)


def limits_by_linear_programming(p):
    table = votes(len(p))
    wins = majority(table).astype(float)
    constraints = {"A_eq": [np.ones(len(table)), *table.T], "b_eq": [1, *p]}
    return linprog(wins, **constraints).fun, -linprog(-wins, **constraints).fun
