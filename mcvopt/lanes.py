"""Sixty-four float32 values as one machine vector, for numba kernels.

A sum over rows then stays in registers. Left to itself the compiler stores it after every row,
which makes sparse products three times slower.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.extending import models, register_model

WIDTH = 64
_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)
_CACHE_LINE = 64

intrinsic: Any = extending.intrinsic  # kernels call these without the typing context


class _Lanes(types.Type):
    pass


_LANES = _Lanes("mcvopt_lanes")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def aligned_zeros(n_rows: int, n_columns: int) -> np.ndarray:
    """A float32 array that starts on a cache line, its columns padded to a multiple of `WIDTH`."""
    shape = n_rows, -(-n_columns // WIDTH) * WIDTH
    memory = np.zeros(shape[0] * shape[1] + _CACHE_LINE // 4, np.float32)
    start = -memory.ctypes.data % _CACHE_LINE // 4
    return memory[start : start + shape[0] * shape[1]].reshape(shape)


def aligned(values: np.ndarray) -> np.ndarray:
    """A copy of a matrix, laid out as by `aligned_zeros`."""
    copy = aligned_zeros(*values.shape)
    copy[:, : values.shape[1]] = values
    return copy


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), _VECTOR.as_pointer())


@intrinsic
def zeros(typing_context: Any) -> Any:
    """Lanes of zeros."""
    return _LANES(), lambda *_: ir.Constant(_VECTOR, None)


@intrinsic
def load(typing_context: Any, array: Any, offset: Any) -> Any:
    """The lanes at a flat offset of a C-ordered float32 array."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), typ=_VECTOR, align=4)

    return _LANES(array, types.int64), generate


@intrinsic
def store(typing_context: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """Write lanes at a flat offset of a C-ordered float32 array."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _address(context, builder, signature, args), align=4)
        return context.get_dummy_value()

    return types.none(array, types.int64, lanes), generate


@intrinsic
def add_scaled(typing_context: Any, total: Any, weight: Any, lanes: Any) -> Any:
    """total + weight × lanes."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        index = ir.IntType(32)
        first = builder.insert_element(ir.Constant(_VECTOR, None), args[1], index(0))
        everywhere = ir.Constant(ir.VectorType(index, WIDTH), None)
        weights = builder.shuffle_vector(first, first, everywhere)
        scaled = builder.fmul(weights, args[2], flags=["contract"])
        return builder.fadd(args[0], scaled, flags=["contract"])

    return _LANES(total, types.float32, lanes), generate


@intrinsic
def positive_part(typing_context: Any, lanes: Any) -> Any:
    """Lanes with zeros in place of the negative values."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        nothing = ir.Constant(_VECTOR, None)
        return builder.select(builder.fcmp_ordered("<", args[0], nothing), nothing, args[0])

    return _LANES(lanes), generate
