"""The math goldens against outside references."""

import mpmath
import numpy as np
import pytest
from scipy import special

from ascend_kernels import golden

RNG = np.random.default_rng(0)
POSITIVE = np.r_[np.geomspace(1e-37, 3e38, 60), RNG.uniform(0, 20, 60)]
ANY = POSITIVE * RNG.choice([-1, 1], POSITIVE.size)
UNIT = np.r_[np.geomspace(1e-37, 0.5, 60), np.geomspace(1e-7, 0.5, 60) - 1]
MODERATE = np.geomspace(1e-30, 80, 120)
DY = RNG.normal(size=ANY.size)
#: The inputs, and the definition in mpmath.
DEFINITIONS = {
    "rsqrt": ([POSITIVE], lambda x: 1 / mpmath.sqrt(x)),
    "asinh": ([ANY], mpmath.asinh),
    "acosh": ([1 + POSITIVE], mpmath.acosh),
    "atanh": ([UNIT], mpmath.atanh),
    "atan": ([ANY], mpmath.atan),
    "atan2": ([ANY, DY], mpmath.atan2),
    "bessel_i0e": ([ANY], lambda x: mpmath.besseli(0, x) * mpmath.exp(-abs(x))),
    "bessel_i1e": ([ANY], lambda x: mpmath.besseli(1, x) * mpmath.exp(-abs(x))),
    # A gradient is the derivative of the forward function; the hyperbolic ones are given its output.
    "asin_grad": ([UNIT, DY], lambda y, dy: dy * mpmath.diff(mpmath.asin, y)),
    "acos_grad": ([UNIT, DY], lambda y, dy: dy * mpmath.diff(mpmath.acos, y)),
    "atan_grad": ([ANY, DY], lambda y, dy: dy * mpmath.diff(mpmath.atan, y)),
    "asinh_grad": ([-MODERATE, DY], lambda y, dy: dy * mpmath.diff(mpmath.asinh, mpmath.sinh(y))),
    "acosh_grad": ([MODERATE, DY], lambda y, dy: dy * mpmath.diff(mpmath.acosh, mpmath.cosh(y))),
}


@pytest.mark.parametrize("name", DEFINITIONS)
def test_against_mpmath(name):
    inputs, definition = DEFINITIONS[name]
    with mpmath.workdps(120):
        want = [float(definition(*map(mpmath.mpf, point))) for point in zip(*inputs, strict=True)]
    np.testing.assert_allclose(getattr(golden, name)(*inputs), want, rtol=1e-14)


@pytest.mark.parametrize("order", [0, 1])
def test_bessel_against_scipys_general_order(order):
    x = ANY[abs(ANY) < 1e8]
    np.testing.assert_allclose(getattr(golden, f"bessel_i{order}e")(x), special.ive(order, x), rtol=1e-13)


@pytest.mark.extras
@pytest.mark.parametrize("name", [name for name in DEFINITIONS if not name.endswith("_grad")])
def test_functions_against_tensorflow(name):
    import tensorflow as tf

    inputs, _ = DEFINITIONS[name]
    edges = np.meshgrid(*[[0.0, -0.0, 1, -1, np.inf, -np.inf, np.nan]] * len(inputs))
    inputs = [np.r_[x, edge.ravel()] for x, edge in zip(inputs, edges, strict=True)]
    np.testing.assert_allclose(getattr(golden, name)(*inputs), getattr(tf.math, name)(*inputs), rtol=1e-13)


@pytest.mark.extras
@pytest.mark.parametrize(
    ("name", "low", "high"),
    [("asin", -0.99, 0.99), ("acos", -0.99, 0.99), ("atan", -50, 50), ("asinh", -50, 50), ("acosh", 1.01, 50)],
)
def test_gradients_against_tensorflow(name, low, high):
    import tensorflow as tf

    x = tf.Variable(np.linspace(low, high, DY.size))
    with tf.GradientTape() as tape:
        output = getattr(tf.math, name)(x)
    y = (output if name.endswith("h") else x).numpy()
    want = tape.gradient(output, x, output_gradients=tf.constant(DY))
    np.testing.assert_allclose(getattr(golden, f"{name}_grad")(y, DY), want, rtol=1e-12)
