"""What a job and a contender are."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

VERIFIED_COLUMNS = 4


@dataclass
class Case:
    """One graph, and the inputs that every contender gets."""

    W: csr_array
    alpha: float
    batch: int | None  # None: one uniform prior on each side

    @cached_property
    def priors(self) -> tuple[Any, Any]:
        """Of the rows and of the columns. A batch has one seed row in each column."""
        if self.batch is None:
            rows, cols = (np.full(size, 1 / size, np.float32) for size in self.W.shape)
            return rows, cols
        seeds = np.random.default_rng(0).choice(np.flatnonzero(self.W.sum(axis=1)), self.batch)
        rows = np.zeros((self.W.shape[0], self.batch), np.float32)
        rows[seeds, np.arange(self.batch)] = 1
        return rows, None

    @cached_property
    def target(self) -> Any:
        """The loss of a gradient job is the rows' scores dotted with this."""
        return np.random.default_rng(1).standard_normal(self.W.shape[0]).astype(np.float32)

    def sample(self, x: Any) -> Any:
        """The columns that are verified."""
        return x if self.batch is None else x[:, :: max(self.batch // VERIFIED_COLUMNS, 1)]


@dataclass
class Runner:
    """`run(setting)` is timed, and must finish its work. `read` makes arrays of its result."""

    run: Callable[[Any], Any]
    read: Callable[[Any], Sequence[Any]] = lambda result: result


@dataclass
class Contender:
    name: str
    setup: Callable[[Case], Runner]
    settings: Sequence[Any] = (None,)  # from the loosest to the tightest
    max_edges: float = np.inf


@dataclass
class Job:
    """The first contender is jaxrank."""

    contenders: Sequence[Contender]
    reference: Callable[[Case], Sequence[Any]]
    batch: int | None = None
    norm: float = 2
    joint: bool = True  # the arrays of a result are one vector, with one error
    square: bool = False
