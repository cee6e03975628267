"""The choices that a device's floating-point arithmetic leaves open."""

from typing import NamedTuple


class Numerics(NamedTuple):
    #: An infinite result becomes the largest finite value, and NaN becomes 0, as on Ascend310, 310P and 910.
    saturate: bool = False
    #: Divide, root, exp and ln come out one ULP above or below the correctly rounded result.
    perturb: bool = False
    #: Subnormal operands and results become zero.
    flush: bool = False
