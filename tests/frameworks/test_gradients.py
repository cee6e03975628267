"""`ms.grad` of every differentiable operator, against central differences of its float64 golden."""

from dataclasses import replace

import mpmath
import numpy as np
import pytest

from ascend_kernels import catalog, golden, ops
from ascend_kernels.golden import rnn
from ascend_kernels.sim.soc import DEFAULT_SOC
from ascend_kernels.verify.cases import columns, ordinary_case

pytestmark = pytest.mark.extras

DIFFERENTIABLE = [
    entry
    for entry, operator in catalog.TYPES.items()
    if not operator.outputs[0].in_place and entry not in ("approximate_equal", "data_format_dim_map")
]
#: The gradient of rounding is a convention, not a limit.
ROUNDING = [entry for entry in DIFFERENTIABLE if entry.startswith("fake_quant") and not entry.endswith("gradient")]
CASES = [(entry, {}) for entry in DIFFERENTIABLE if entry not in ROUNDING] + [
    ("atan2", {"shape": (3, 1, 4), "other": (2, 1)}),
    ("atan2", {"shape": (), "other": (2, 3)}),
    ("ams_grad_updater", {"attrs": {"iteration": 9}}),
    ("basic_rnn_cell", {"attrs": {"expose_hidden": True}}),
    ("basic_rnn_cell", {"absent": ("cont", "w_xh_x_static", "h_0", "w_hh")}),
    ("lars_v2", {"attrs": {"use_clip": True, "hyperpara": 1e-5}}),
    ("lars_v2_update", {"attrs": {"use_clip": True, "hyperpara": 100.0}}),
]


def as_tuple(value):
    return value if isinstance(value, tuple) else (value,)


def gradients(ms, function, arrays, weights, compiled):
    """Of the weighted sum of the outputs, for each of `arrays`."""
    weights = tuple(ms.Tensor(weight, ms.float32) for weight in weights)

    def loss(*tensors):
        out, total = function(*tensors), 0
        out = out if isinstance(out, tuple) else (out,)
        for number, weight in enumerate(weights):
            total = total + (out[number].float() * weight).sum()
        return total

    gradient = ms.grad(loss, tuple(range(len(arrays))))

    def differentiated(*tensors):
        return gradient(*tensors)

    found = (ms.jit(differentiated) if compiled else differentiated)(*map(ms.Tensor, arrays))
    return [item.asnumpy() for item in as_tuple(found)]


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize(("entry", "changes"), CASES)
def test_against_central_differences(ms, ak, monkeypatch, entry, changes, compiled):
    operator, name = catalog.TYPES[entry], entry.removesuffix("_master")
    small = {"shape": (2, 3, 4) if entry == "basic_rnn_cell" else (2, 8)}
    case = replace(ordinary_case(operator, columns(operator, DEFAULT_SOC)["float32"]), **small | changes)
    attrs, inputs = dict(case.attrs) | ({} if name == entry else {"multi_precision": True}), case.inputs(1)
    many, present = operator.inputs[0].many, tuple(value is not None for value in inputs)
    arrays = inputs[0] if many else [value for value in inputs if value is not None]
    for array in arrays:
        array[array == 0] = 0.5  # where relu has no slope
    monkeypatch.setattr(rnn, "_as_float16", lambda values: values)  # a rounding has no slope

    def bound(function):
        def call(*values):
            filled, taken = (), 0
            for is_present in present:
                filled, taken = (*filled, values[taken] if is_present else None), taken + int(is_present)
            return function(values, **attrs) if many else function(*filled, **attrs)

        return call

    reference, rng = bound(getattr(golden, name)), np.random.default_rng(0)
    weights = [rng.normal(size=np.shape(out)) for out in as_tuple(reference(*arrays)) if out.dtype.kind == "f"]
    found = gradients(ms, bound(getattr(ak, name)), arrays, weights, compiled)
    for number, (array, gradient) in enumerate(zip(arrays, found, strict=True)):
        assert (gradient.shape, gradient.dtype) == (array.shape, array.dtype)
        expected = np.zeros(array.shape)
        for index in np.ndindex(array.shape):
            for sign in (1, -1):
                moved = [value.astype(np.float64) for value in arrays]
                moved[number][index] += sign * 1e-7
                outputs = zip(as_tuple(reference(*moved)), weights, strict=False)
                expected[index] += sign * sum((out * weight).sum() for out, weight in outputs) / 2e-7
        tolerance = 4e-3 if entry == "basic_rnn_cell" else 1e-4
        np.testing.assert_allclose(gradient, expected, tolerance, tolerance * 0.1 * abs(expected).max() + 1e-8)


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("entry", ROUNDING)
def test_fake_quantization_passes_gradients_straight_through(ms, ak, entry, compiled):
    x, weight = np.float32([[-7, -0.5], [0.25, 9]]), np.float32([[1, 2], [3, 4]])
    ends = {"args": [], "vars": [np.float32(-1), np.float32(2)], "channel": [np.float32([-1, -1]), np.float32([2, 2])]}
    sums = {"args": [], "vars": [1, 4], "channel": [[1, 0], [0, 4]]}
    kind = entry.rpartition("_")[2]
    found = gradients(ms, getattr(ak, entry), [x, *map(np.asarray, ends[kind])], [weight], compiled)
    assert [gradient.tolist() for gradient in found] == [[[0, 2], [3, 0]], *sums[kind]]


@pytest.mark.parametrize("order", [0, 1])
def test_bessel_slopes_hold_from_zero_to_far_out(ms, ak, order):
    x = np.float32([1e-20, 1e-3, 0.5, 5, 11.9, 12.1, 100, 1e4, -30, -2])
    with mpmath.workdps(60):
        exact = [mpmath.diff(lambda t: mpmath.besseli(order, t) * mpmath.exp(-abs(t)), float(at)) for at in x]
    (found,) = gradients(ms, getattr(ak, f"bessel_i{order}e"), [x], [np.ones_like(x)], False)
    np.testing.assert_allclose(found, np.float64(exact), 2e-5)


def test_atan2_at_the_origin_and_at_the_ends_of_the_range(ms, ak):
    x = np.float32([0, 1e30, 1e-30])
    np.testing.assert_allclose(gradients(ms, ak.atan2, [x, x], [np.ones(3)], False)[0], [0, 5e-31, 5e29], 1e-6)


@pytest.mark.parametrize(("name", "from_output"), [("atan", False), ("asinh", True), ("acosh", True)])
def test_the_gradient_kernel_is_the_one_that_runs(ms, ak, name, from_output):
    x, weight = np.linspace(1.1, 9, 64, dtype="e"), np.linspace(-2, 2, 64, dtype="e")
    expected = getattr(ops, f"{name}_grad")(getattr(ops, name)(x) if from_output else x, weight)
    np.testing.assert_array_equal(gradients(ms, getattr(ak, name), [x], [weight], False)[0], expected)


def test_second_derivatives_and_python_numbers(ms, ak, run):
    def loss(x):
        return ak.atan(ak.sgd_dense(x, 0.5, x)).sum()

    def slope(x):
        return ms.grad(loss)(x).sum()

    np.testing.assert_allclose(run(ms.grad(slope), ms.Tensor([2.0])).asnumpy(), [-0.125], 1e-6)
