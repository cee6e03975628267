"""What each call becomes. The expected instructions are those that CANN 8.1's front end emits."""

import numpy as np
import pytest


def counts(text):
    """ "2 vmul.f32 vconv.f16>f32" as a histogram."""
    result, count = {}, 1
    for word in text.replace("f16", "float16").replace("f32", "float32").replace("s32", "int32").split():
        if word.isdigit():
            count = int(word)
        else:
            result[word], count = count, 1
    return result


ONE_STEP = "vrec.f32 2 vmul.f32 vmuls.f32 vadds.f32"
COMPUTE = "tvm.compute(x.shape, lambda *i: {}, tag='elewise_{}')".format


@pytest.mark.parametrize(
    ("source", "dtype", "soc", "mode", "instructions", "result"),
    [
        ("dsl.vrec(x)", "float32", "910B2", "classic", "vrec.f32", "float32"),
        ("cce.vrec(x)", "float32", "910B2", "static", "vrec.f32 4 vmul.f32 2 vmuls.f32 2 vadds.f32", "float32"),
        ("cce.vrec(x)", "float32", "310B1", "static", ONE_STEP, "float32"),
        ("cce.vrsqrt(x, 1)", "float32", "910A", "static", "vrsqrt.f32", "float32"),
        ("cce.vdiv(x, y)", "float32", "310", "classic", ONE_STEP.replace(" 2 ", " 3 "), "float32"),
        ("cce.vsqrt(x)", "float32", "310", "classic", f"vrsqrt.f32 {ONE_STEP}", "float32"),
        ("dsl.vlrelu(x, 0.1)", "float32", "910A", "static", "vmuls.f32 vmax.f32", "float32"),
        ("dsl.vlrelu(x, 0.1)", "float32", "910B2", "static", "vlrelu.f32", "float32"),
        ("dsl.vrelu(dsl.vadd(x, y))", "float16", "910B2", "static", "vaddrelu.f16", "float16"),
        ("dsl.vaddrelu(x, y)", "float16", "910A", "static", "vadd.f16 vrelu.f16", "float16"),
        ("dsl.clip(x, 1, 0)", "float32", "910A", "static", "vmuls.f32 2 vadds.f32 vmax.f32 vmin.f32", "float32"),
        ("dsl.cast_to(x, 'float32')", "int32", "310", "classic", "vconv.s32>f16 vconv.f16>f32", "float32"),
        ("dsl.cast_to(x, 'int8')", "float32", "910B2", "static", "vconv.f32>f16 vconv.f16>int8", "int8"),
        ("dsl.floor(x)", "float32", "910B2", "classic", "vconv.f32>s32", "int32"),
        ("dsl.broadcast(0.1, x.shape)", "float32", "910B2", "static", "vector_dup.f16", "float16"),
        ("dsl.broadcast(one, x.shape)", "float32", "910B2", "static", "vector_dup.f32", "float32"),
        ("dsl.broadcast(row, x.shape)", "float32", "910B2", "static", "broadcast.f32", "float32"),
        ("dsl.broadcast(x, x.shape)", "float32", "910B2", "static", "", "float32"),
        ("dsl.vcmpsel(x, y)", "float32", "910B2", "static", "vcmp.f32 vsel.f32", "float32"),
        ("dsl.vcmp(x, y)", "float32", "910B2", "classic", "vcmp.f32", "bool"),
        ("dsl.vcmp(x, y)", "float32", "910B2", "static", "vcmp.f32 vsel.f16 vconv.f16>bool", "bool"),
        ("dsl.vcmp(x, 0, 'gt', 'bit')", "float32", "910B2", "classic", "vconv.f32>f16 vcmp.f16", "uint8"),
        ("dsl.vcmp(x, 0, 'gt', 'bit')", "float32", "910B2", "static", "vcmp.f32", "uint1"),
        ("dsl.vsel(flags, x, 0)", "float32", "910A", "static", "vconv.bool>f16 vcmp.f16 vsel.f32", "float32"),
        ("dsl.vsel(bits, x, 0)", "float32", "910A", "classic", "vconv.f32>f16 vsel.f16 vconv.f16>f32", "float32"),
        ("cce.reduce_max(x, 1)", "float32", "910A", "classic", "vconv.f32>f16 reduce_max.f16 vconv.f16>f32", "float32"),
        ("cce.reduce_max(x, 1, False, True)", "float32", "910A", "classic", "reduce_max.f32", "float32"),
        ("dsl.reduce_sum(x, [])", "float32", "910A", "static", "vmuls.f32", "float32"),
        # Silent casts, and the cast of a classic output that one explicit cast turns off.
        ("cce.vexp(x)", "float32", "310", "classic", "vconv.f32>f16 vexp.f16 vconv.f16>f32", "float32"),
        ("cce.vmuls(x, 2)", "int32", "910A", "classic", "vconv.s32>f32 vmuls.f32 vconv.f32>s32", "int32"),
        ("cce.vadd(half, x)", "float32", "910B2", "classic", "vconv.f16>f32 vadd.f32 vconv.f32>f16", "float16"),
        ("cce.vadd(x, half)", "float32", "910B2", "classic", "vconv.f16>f32 vadd.f32", "float32"),
        ("cce.vadd(cce.cast_to(half, x.dtype), x)", "float32", "910B2", "classic", "vconv.f16>f32 vadd.f32", "float32"),
        (COMPUTE("x(*i) * one[0]", "single_VS_mul"), "float32", "910A", "classic", "vmuls.f32", "float32"),
        (COMPUTE("x[i] - y[i]", "binary_sub"), "float32", "910A", "classic", "vsub.f32", "float32"),
        (COMPUTE("tvm.log(x[i])", "single_log"), "float32", "910A", "static", "vln.f32", "float32"),
        (COMPUTE("x[i].astype('int32')", "single_ceil"), "float32", "910A", "static", "vconv.f32>s32", "int32"),
    ],
)
def test_instructions(trace, source, dtype, soc, mode, instructions, result):
    traced = trace(source, dtype, soc, mode)
    assert (traced.counts, traced.dtypes) == (counts(instructions), [result])


X = np.float16([-7.5, -2.5, -0.75, -0.25, 0.25, 0.4, 0.75, 1.25, 1.5, 1.75, 2.5, 3.5, 9, 100, 1000, 2000])
Y = np.float16([2, -3, 4, 0.5] * 4)


@pytest.mark.parametrize(("soc", "mode"), [("310", "classic"), ("310", "dynamic"), ("910B2", "static")])
@pytest.mark.parametrize(
    ("source", "x", "expected", "tolerance"),
    [
        ("dsl.vdiv(x, y)", X, X / Y, 2e-3),
        ("dsl.vsqrt(x, 'high_precision')", abs(X), np.sqrt(abs(X)), 2e-3),
        ("dsl.vmod(x, y)", X[:12], np.mod(X, Y)[:12], 0),
        ("dsl.cast_to(x, 'int32')", X, np.trunc(X), 0),
        ("dsl.round(x)", X, np.rint(X), 0),
        ("dsl.clip(x, 2, -1)", X, np.clip(X, -1, 2), 0),
        ("dsl.vcmpsel(x)", X, np.where(X < 2, X, 0), 0),
        ("dsl.vsel(dsl.vcmp(x, y, 'ge', 'bit'), x, y)", X, np.maximum(X, Y), 0),
        (COMPUTE("y[i] - x[i]", "binary_sub"), X, Y - X, 0),
    ],
)
def test_values(trace, soc, mode, source, x, expected, tolerance):
    got = trace(source, "float16", soc, mode).run(x=x, y=Y).ravel()[: len(expected)]
    np.testing.assert_allclose(got.astype(float), expected.astype(float), rtol=tolerance)


def test_the_precise_logarithm_of_310_has_canns_fault_in_the_unified_modes(trace):
    for mode, error in (("classic", 0), ("dynamic", -np.log(4 / 3))):
        got = trace("dsl.vlog(x, 'high_precision')", "float16", "310", mode).run(x=abs(X))[0]
        np.testing.assert_allclose(got, np.log(abs(X.astype(float))) + error * (X == 1.5), rtol=5e-3)


def test_a_classic_mask_is_bytes_with_the_lowest_bit_first(trace):
    mask = trace("dsl.vcmp(x, 0, 'gt', 'bit')", "float16").run(x=X)
    assert mask.tolist() == [[0xF0, 0xFF]] * 4
    assert trace("dsl.vsel(bits, x, 0)", "float16").run(x=X, bits=[0x01, 0x80])[0].tolist() == [-7.5, *[0] * 14, 2000]
