"""The exponents of the degrees that a value of `normalize` stands for."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from jax.typing import ArrayLike

from jaxrank.base.arrays import AnyArray, as_real_array, concrete
from jaxrank.base.checks import check_choice

Normalize = Literal["symmetric", "walk", "mean", "bgrm"] | Sequence[ArrayLike] | AnyArray | None

EXPONENTS = {None: (0, 0), "symmetric": (0.5, 0.5), "walk": (0, 1), "mean": (1, 0), "bgrm": (1, 1)}


def as_exponents(normalize: Normalize) -> AnyArray:
    """The pair (p, q)."""
    if isinstance(normalize, str | bool | None):
        check_choice("normalize", normalize, EXPONENTS, "it may also be a pair of exponents (p, q)")
        return np.array(EXPONENTS[normalize])
    pair = as_real_array("normalize", normalize)
    known = concrete(pair)
    if pair.shape != (2,) or (known is not None and not np.isfinite(known).all()):
        raise ValueError(f"normalize must be a name or two finite exponents, not {normalize!r:.60}")
    return pair
