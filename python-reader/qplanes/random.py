"""Random tensors. An element depends only on the seed, the distribution and its position."""

import operator
import secrets
from typing import Unpack

from . import _core
from ._arguments import ShapeLike, shape_tuple
from ._operands import Result, run
from ._tensor import QTensor

__all__ = ["bernoulli", "integers", "normal"]


def _seed(seed: int | None) -> int:
    if seed is None:
        return secrets.randbits(64)
    if not 0 <= operator.index(seed) < 1 << 64:
        raise ValueError(f"a seed is from 0 to 2**64 - 1, not {seed}")
    return operator.index(seed)


def integers(
    low: int,
    high: int | None = None,
    size: ShapeLike = (),
    *,
    seed: int | None = None,
    **how: Unpack[Result],
) -> QTensor:
    """Uniform from `low` to ``high - 1``, or with one bound, from 0 to ``low - 1``."""
    low, high = map(operator.index, (0, low) if high is None else (low, high))
    return run(_core.random_uniform, (shape_tuple(size), _seed(seed), low, high), how, low)


def bernoulli(
    p: float, size: ShapeLike = (), *, seed: int | None = None, **how: Unpack[Result]
) -> QTensor:
    """Bools that are true with the probability `p`."""
    return run(_core.random_bernoulli, (shape_tuple(size), _seed(seed), p), how)


def normal(
    loc: float = 0.0,
    scale: float = 1.0,
    size: ShapeLike = (),
    *,
    seed: int | None = None,
    **how: Unpack[Result],
) -> QTensor:
    """Normal values, rounded to the nearest integer. With `bits` alone they are signed."""
    return run(_core.random_normal, (shape_tuple(size), _seed(seed), loc, scale), how, -1)
