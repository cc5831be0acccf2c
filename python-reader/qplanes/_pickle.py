"""Pickling, with the planes kept packed."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import qplanes as qp

from . import _arguments, _core
from ._planes import parameter_argument

if TYPE_CHECKING:
    from ._tensor import QTensor


def parts_of(tensor: QTensor) -> tuple[Any, ...]:
    device, tensor = tensor.device, tensor.to("cpu")
    planes = (
        tensor.codes.to_caffe2("twos_complement"),
        tensor.shape,
        tensor.precision,
        tensor.signed,
    )
    parameters = tensor.scale, tensor.bias, None, tensor.offset, tensor.levels
    groups = tensor.group_size is not None, tensor.group_axis or 0, tensor.group_size or 0
    history = (
        tensor.source_dtype.name,
        tensor.dropped,
        tensor._facts.folds,
        _core.quality(tensor._handle),
    )
    return rebuild, (planes, parameters, groups, history, device)


def rebuild(
    planes: tuple[bytes, tuple[int, ...], int, bool],
    parameters: tuple[Any, Any, Any, Any, Any],
    groups: tuple[bool, int, int],
    history: _core._History,
    device: str,
) -> QTensor:
    """Pickles name this function, so its name and arguments must stay."""
    codes = _core.from_caffe2(*planes, _arguments.negatives_code("twos_complement"))
    scale, bias, zero_point, offset, levels = map(parameter_argument, parameters)
    return qp.QTensor(
        _core.from_codes(codes, 0, 0, scale, bias, zero_point, offset, levels, *groups, history)
    ).to(device)
