"""Division, root and floor in full float32 precision on every SoC. Ascend310 has no instruction for any of them."""

from __future__ import annotations

from .cann import dsl, soc_family
from .declaration import ASCEND_310, IEEE_FAMILIES
from .vector import Size, Vec, clamp, is_positive, maximum

#: A float32 sum of this size has no bits left for a fraction.
_WHOLE = 1.5 * 2.0**23


def divide(x: Vec, y: Vec) -> Vec:
    """x / y. On Ascend310 the quotient is corrected by its exact remainder, and so rounds as a division does."""
    if soc_family() != ASCEND_310:
        return x / y
    inverse = _reciprocal(y)
    quotient = x * inverse
    (q_high, q_low), (y_high, y_low) = _halves(quotient), _halves(y)
    remainder = x - q_high * y_high - q_high * y_low - q_low * y_high - q_low * y_low
    return quotient + remainder * inverse


def _reciprocal(x: Vec) -> Vec:
    """Two Newton steps on the 8-bit estimate."""
    inverse = x.apply("vrec")
    for _ in range(2):
        inverse = inverse + inverse * (1 - x * inverse)
    return inverse


def _halves(x: Vec) -> tuple[Vec, Vec]:
    """Veltkamp's split into two 12-bit parts, whose products are exact. Past 2^115 the parts are merely x in sum."""
    small = clamp(x, -(2.0**115), 2.0**115)
    scaled = small * 4097
    high = scaled - (scaled - small)
    return high, x - high


def square_root(x: Vec) -> Vec:
    """On Ascend310, Newton steps on the 8-bit estimate of the reciprocal root; x must not be negative there."""
    if soc_family() != ASCEND_310:
        return x.apply("vsqrt")
    inverse = maximum(x, 2.0**-149).apply("vrsqrt")
    for _ in range(2):
        root = x * inverse
        correction = root * inverse * -0.5 + 0.5
        inverse = inverse + inverse * correction
    return root + root * correction


def floor(x: Vec) -> Vec:
    """The floor, as a float32, of a float32 below 2^22 in magnitude."""
    if soc_family() in IEEE_FAMILIES and x.size is Size.FULL:  # one instruction, which also keeps a NaN
        return x.holding(dsl.floor(x.tensor, "float32"))
    if soc_family() != ASCEND_310:
        return x.holding(dsl.floor(x.tensor)).astype("float32")
    nearest = (x + _WHOLE) - _WHOLE
    return nearest - is_positive(nearest - x)
