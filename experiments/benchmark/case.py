"""What a job and a contender are."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

VERIFIED_COLUMNS = 4
VERIFIED_USERS = 64
TOP = 100


@dataclass
class Case:
    """One graph, and the inputs that every contender gets."""

    W: csr_array
    alpha: float
    batch: int | None  # None: one uniform prior on each side
    trial: bool = False  # do only as much of a long job as is verified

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

    @property
    def histories(self) -> csr_array:
        """The users of a top-k job. Each one's row is the prior on items, and is excluded."""
        return self.W[:VERIFIED_USERS] if self.trial else self.W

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
    every_column: bool = False  # is verified, where columns differ much in the steps that they need
    long: bool = False  # calibrated on a trial, and on a CPU timed once
    graphs: Sequence[str] | None = None  # None: all
