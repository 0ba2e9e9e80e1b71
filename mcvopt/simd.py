"""Compilation settings, and float32 functions that the compiler can turn into vector code.

A call to the C library's ``log`` or ``exp`` makes a loop scalar, which is about ten times slower.
"""

from typing import Any

import numpy as np
from numba import njit

_FAST_MATH = {"contract", "reassoc", "arcp", "nsz", "afn"}  # NaN and infinity keep their meaning

kernel = njit(cache=True, nogil=True, fastmath=_FAST_MATH, error_model="numpy")
inline = njit(fastmath=_FAST_MATH, error_model="numpy", forceinline=True)

f32 = np.float32
ZERO, HALF, ONE, TWO = f32(0), f32(0.5), f32(1), f32(2)
_LOG_2 = f32(np.log(2))
_SQRT_HALF_BITS = np.int32(0x3F3504F3)


@inline
def _twice_atanh(z: f32) -> f32:
    """log((1 + z) / (1 - z)) for |z| up to 0.18."""
    square = z * z
    return z * (TWO + square * (f32(2 / 3) + square * (f32(2 / 5) + square * f32(2 / 7))))


@inline
def log(x: f32) -> f32:
    """Natural logarithm of a positive number."""
    bits = f32(x).view(np.int32)
    exponent = np.int32(np.int32(bits - _SQRT_HALF_BITS) >> 23)
    mantissa = np.int32(bits - np.int32(exponent << 23)).view(np.float32)
    return f32(exponent) * _LOG_2 + _twice_atanh((mantissa - ONE) / (mantissa + ONE))


@inline
def log1p(x: f32) -> f32:
    """log(1 + x) for x of at least 0, accurate near 0."""
    small, large = _twice_atanh(x / (x + TWO)), log(ONE + x)
    return small if x < f32(0.4) else large


@inline
def _exp_parts(x: f32) -> tuple[f32, f32]:
    """A power of two near exp(x), and the share of it by which exp(x) is larger."""
    power = np.floor(x * f32(1 / np.log(2)) + HALF)
    r = x - power * _LOG_2
    tail = f32(1 / 24) + r * (f32(1 / 120) + r * f32(1 / 720))
    series = r * (ONE + r * (HALF + r * (f32(1 / 6) + r * tail)))
    return np.int32(np.int32(np.int32(power) + 127) << 23).view(np.float32), series


@inline
def exp(x: f32) -> f32:
    """exp(x) for x between -80 and 80."""
    scale, series = _exp_parts(x)
    return series * scale + scale


@inline
def expm1(x: f32) -> f32:
    """exp(x) - 1 for x between -80 and 80, accurate near 0."""
    scale, series = _exp_parts(x)
    return series * scale + (scale - ONE)


N_COEFFICIENTS = 12


@inline
def polynomial(coefficients: Any, z: f32) -> f32:
    """Evaluate a polynomial of `N_COEFFICIENTS` terms, highest power first."""
    c, z2 = coefficients, z * z  # in pairs, since a chain of twelve would leave the processor idle
    high = (c[0] * z + c[1]) * z2 + (c[2] * z + c[3])
    middle = (c[4] * z + c[5]) * z2 + (c[6] * z + c[7])
    low = (c[8] * z + c[9]) * z2 + (c[10] * z + c[11])
    return (high * (z2 * z2) + middle) * (z2 * z2) + low
