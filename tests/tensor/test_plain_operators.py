"""Relu, its mask, EluGrad, the sums, AssignSub, ApproximateEqual and DataFormatDimMap."""

import itertools

import numpy as np
import pytest
from ml_dtypes import bfloat16
from numpy.testing import assert_allclose, assert_array_equal

from ascend_kernels import catalog, golden, ops, target
from ascend_kernels.sim.soc import SOCS
from ascend_kernels.ulp import ulp_error

NAN, INF = np.nan, np.inf
EVERY_SOC = pytest.mark.parametrize("soc", SOCS, ids=lambda soc: soc.name)


def f32(*values):
    return np.array(values, np.float32)


def integer_cases(entry):
    dtypes = catalog.find(entry).dtypes
    return [(soc.name, dtype) for soc in SOCS for dtype in dtypes[soc.family] if "int" in dtype]


def integers(dtype, rows):
    """Rows of random values, after columns that hold the extremes."""
    info, rng = np.iinfo(dtype), np.random.default_rng(0)
    values = rng.integers(info.min, info.max, (rows, 512), dtype, endpoint=True)
    values[:, :4] = [info.min, info.max, 0, 1]
    values[1::2, 4:6], values[::2, 4:6] = [info.min, info.max], [info.max, info.min]
    return values


def assert_same(got, want):
    assert_array_equal(got, want, strict=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, bfloat16])
def test_relu_keeps_nan_and_inf(dtype):
    x = np.array([NAN, INF, -INF, 0, -0.0, 2, -2, 0.5], dtype)
    y, mask = ops.relu_v2(x)
    for result in (ops.relu(x), y, golden.relu(x)):
        assert_array_equal(result.astype(np.float32), [NAN, INF, 0, 0, 0, 2, 0, 0.5])
    assert mask.tolist() == golden.relu_v2(x)[1].tolist() == [0b10100010]


@pytest.mark.parametrize(("soc", "dtype"), integer_cases("relu"))
def test_relu_is_exact_for_integers(soc, dtype):
    x = integers(dtype, 2)
    with target(soc):
        assert_same(ops.relu(x), np.where(x > 0, x, 0))


@pytest.mark.parametrize(("soc", "dtype"), integer_cases("relu_v2"))
def test_the_mask_is_exact_for_integers(soc, dtype):
    x = integers(dtype, 2)
    with target(soc):
        y, mask = ops.relu_v2(x)
    assert_same(y, np.where(x > 0, x, 0))
    assert_same(np.unpackbits(mask, axis=-1, bitorder="little").view(bool), x > 0)


@EVERY_SOC
@pytest.mark.parametrize("mode", ["static", "dynamic", "classic"])
def test_the_mask_sees_what_float16_cannot_hold(soc, mode):
    x = f32(1e-10, -1e-10, 1e-45, -1e-45, 3e38, -3e38, 0, 1e-38)
    with target(soc.name, mode=mode):
        y, mask = ops.relu_v2(x)
    assert_same(y, np.maximum(x, 0))
    assert mask.tolist() == [0b10010101]


@pytest.mark.parametrize(("shape", "message"), [((), "rank 1 or more"), ((8, 12), "multiple of 8")])
def test_the_mask_needs_whole_bytes(shape, message):
    with pytest.raises(ValueError, match=message):
        ops.relu_v2(np.ones(shape, np.float32))


@pytest.mark.parametrize("module", [ops, golden], ids=["kernel", "golden"])
@pytest.mark.parametrize("dtype", [np.float32, np.float16, bfloat16])
def test_elu_grad_passes_the_gradient_for_a_nan_activation(module, dtype):
    grads, activations = np.array([[2, 2, 2, 2, 2, NAN], [-0.25, -1, 0, INF, NAN, 1]], dtype)
    assert_array_equal(module.elu_grad(grads, activations).astype(np.float32), [1.5, 0, 2, 2, 2, NAN])


@EVERY_SOC
def test_elu_grad_over_every_float16_activation(soc):
    activations = np.arange(2**16, dtype=np.uint16).view(np.float16)
    activations = activations[np.isfinite(activations)]
    grads = np.random.default_rng(0).uniform(-1, 1, activations.size).astype(np.float16)
    with target(soc.name):
        assert ulp_error(ops.elu_grad(grads, activations), golden.elu_grad(grads, activations)).max() < 0.501


@pytest.mark.parametrize(("soc", "dtype"), integer_cases("assign_sub"))
def test_assign_sub_wraps(soc, dtype):
    var, value = integers(dtype, 2)
    if var.itemsize == 1:
        var, value = np.indices((256, 256)).astype(dtype)
    want = var - value
    assert_same(golden.assign_sub(var, value), want)
    with target(soc):
        ops.assign_sub(var, value)
    assert_same(var, want)


@pytest.mark.parametrize(("soc", "dtype"), integer_cases("add_n"))
def test_add_n_wraps(soc, dtype):
    terms = integers(dtype, 3)
    with target(soc):
        assert_same(ops.add_n(list(terms)), terms.sum(0, dtype))


@pytest.mark.parametrize("soc", ["Ascend910B2", "Ascend310"])
@pytest.mark.parametrize("dtype", ["int8", "uint8"])
@pytest.mark.parametrize("count", [1, 3, 8, 9, 23])
def test_sums_of_bytes_wrap_at_any_length(soc, dtype, count):
    terms = integers(dtype, count)
    with target(soc):
        assert_same(ops.accumulate_nv2(list(terms)), terms.sum(0, dtype))
    assert_same(golden.accumulate_nv2(list(terms)), terms.sum(0, dtype))


@EVERY_SOC
def test_sums_run_left_to_right_in_float32(soc):
    with target(soc.name):
        assert ops.add_n([f32(1), f32(2**24), f32(-(2**24)), f32(0.5)]) == 0.5
        assert ops.add_n(list(np.array([[60000], [60000], [1], [-60000], [-60000]], np.float16))) == 1


@pytest.mark.parametrize("mode", ["static", "dynamic", "classic"])
@pytest.mark.parametrize("dtype", ["float32", "float16", "int32", "int64"])
def test_a_sum_of_one_is_a_copy(mode, dtype):
    x = np.array([-0.0, 3], dtype)
    with target("Ascend910A", mode=mode):
        y = ops.add_n([x])
    assert y.tobytes() == x.tobytes() and not np.shares_memory(x, y)


def test_n_must_count_the_terms():
    with pytest.raises(ValueError, match="N is 3, but x holds 2"):
        ops.add_n([f32(1), f32(1)], N=3)


@EVERY_SOC
@pytest.mark.parametrize("tolerance", [0.0, 1e-30, 1e-5, 1e10])
def test_approximate_equal_includes_the_tolerance_and_nothing_more(soc, tolerance):
    edge = np.float32(tolerance)
    x = f32(0, edge, -edge, np.nextafter(edge, np.float32(INF)), -3e38)
    with target(soc.name):
        for module in (ops, golden):
            assert_same(module.approximate_equal(x, f32(0, 0, 0, 0, 3e38), tolerance=tolerance), np.arange(5) < 3)


@pytest.mark.parametrize("module", [ops, golden], ids=["kernel", "golden"])
def test_approximate_equal_of_special_and_float16_values(module):
    assert not module.approximate_equal(f32(INF, NAN, NAN), f32(INF, NAN, 0), tolerance=1e30).any()
    step = np.array([2.0**-24], np.float16)  # the tolerance would round up to this in float16
    assert not module.approximate_equal(step, 0 * step, tolerance=5e-8)


@pytest.mark.parametrize(("soc", "dtype"), integer_cases("data_format_dim_map"))
def test_dim_map_defaults(soc, dtype):
    with target(soc):
        assert_same(ops.data_format_dim_map(np.arange(-4, 4, dtype=dtype)), np.array([0, 2, 3, 1] * 2, dtype))


@pytest.mark.parametrize("dtype", ["int32", "int64"])
@pytest.mark.parametrize("source", ["NHWC", "NDHWC"])
def test_dim_map_for_every_pair_of_formats(dtype, source):
    axes = np.arange(-len(source), len(source), dtype=dtype)
    for order in map("".join, itertools.permutations(source)):
        for module in (ops, golden):
            mapped = module.data_format_dim_map(axes, src_format=source, dst_format=order)
            assert "".join(order[axis] for axis in mapped) == source * 2


@pytest.mark.parametrize("formats", [("NHW", "NWH"), ("NHWC", "NCDHW"), ("NHHC", "NCHH"), ("NHWC", "NCHX"), ("", "")])
def test_dim_map_refuses_other_formats(formats):
    with pytest.raises(ValueError, match="same 4 or 5 distinct letters"):
        ops.data_format_dim_map(np.zeros(1, np.int32), src_format=formats[0], dst_format=formats[1])


@pytest.mark.extras
@pytest.mark.parametrize("dtype", ["float32", "int32", "int64", "int8"])
def test_goldens_agree_with_tensorflow(dtype):
    import tensorflow as tf

    raw, rng = tf.raw_ops, np.random.default_rng(0)
    a, b, c = integers(dtype, 3) if "int" in dtype else rng.uniform(-1, 1, (3, 512)).astype(dtype)
    variable = tf.Variable(a)
    raw.AssignSubVariableOp(resource=variable.handle, value=b)
    assert_same(golden.assign_sub(a, b).astype(dtype), variable.numpy())
    assert_same(golden.relu(a).astype(dtype), raw.Relu(features=a).numpy())
    if dtype == "float32":
        assert_allclose(golden.add_n([a, b, c]), raw.AddN(inputs=[a, b, c]), rtol=0, atol=3e-7)
        assert_allclose(golden.elu_grad(a, b), raw.EluGrad(gradients=a, outputs=b), rtol=2e-7)
        edge = float(abs(a - b)[0])
        assert_same(golden.approximate_equal(a, b, edge), raw.ApproximateEqual(x=a, y=b, tolerance=edge).numpy())
    else:
        assert_same(golden.add_n([a, b, c]), raw.AddN(inputs=[a, b, c]).numpy())
    if dtype in ("int32", "int64"):
        axes, formats = np.arange(-5, 5, dtype=dtype), {"src_format": "NDHWC", "dst_format": "WCNHD"}
        want = raw.DataFormatDimMap(x=tf.constant(axes), **formats).numpy()
        assert_same(golden.data_format_dim_map(axes, **formats), want)
