"""The three similarity networks, in both variants.

F gave the released similarities and network, and P, the published program, the released modules.
In each formula k is the count that two proteins share, and a and b are their own counts.
"""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy.sparse import csr_array, triu
from scipy.special import xlogy

from experiments.npf.inputs import Proteins

Variant = Literal["F", "P"]


class Similarities(NamedTuple):
    neighbours: csr_array
    domains: csr_array
    complexes: csr_array


def similarities(proteins: Proteins, variant: Variant) -> Similarities:
    first, total = variant == "F", proteins.domains.shape[1]

    def by_neighbours(k: Any, a: Any, b: Any) -> Any:
        return k / np.sqrt((a - 1) * (b - 1)) if first else 4 * k**2 / ((a + k) * (b + k))

    def by_domains(k: Any, a: Any, b: Any) -> Any:
        if first:
            return _surprise(k, a, total) + _surprise(k, b, total)
        return (a + b - k) * np.log(total) - xlogy(a - k, total - k) - xlogy(b - k, total - a)

    def by_complexes(k: Any, a: Any, b: Any) -> Any:
        return k**2 / (a * b) if first else k / np.sqrt(a * b)

    # The nameless protein counts as a neighbour, but has no similarities of its own.
    links, named = proteins.interactions, np.array([name != "" for name in proteins.names])
    shared = (links @ links) * links * named * named[:, None]
    domains, complexes = (
        _pairwise(formula, groups @ groups.T, groups.sum(axis=1))
        for formula, groups in [(by_domains, proteins.domains), (by_complexes, proteins.complexes)]
    )
    neighbours = _pairwise(by_neighbours, shared, proteins.mentions)
    return Similarities(neighbours, domains / (domains.max() or 1), complexes)


def _pairwise(formula: Callable[..., Any], shared: csr_array, own: Any) -> csr_array:
    """Symmetric, with a zero diagonal. a is the count of the lower index."""
    pairs = triu(shared, 1).tocoo()
    pairs.eliminate_zeros()
    values = np.maximum(formula(pairs.data, own[pairs.row], own[pairs.col]), 0)
    half = csr_array((values, pairs.coords), shape=shared.shape)
    return half + half.T


def _surprise(k: Any, a: Any, total: int) -> Any:
    """−ln of a binomial probability, by Stirling's formula as the released file has it."""
    rest = np.maximum(a - k, 1)
    lower = (k + 0.5) * np.log(k) + (rest + 0.5) * np.log(rest) + 0.5 * np.log(2 * np.pi)
    ways = (a + 0.5) * np.log(a) - np.where(a > k, lower, 0)
    return -(ways + k * np.log(a / total) + xlogy(a - k, 1 - a / total))
