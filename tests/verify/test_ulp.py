import ml_dtypes
import numpy as np
import pytest

from ascend_kernels.ulp import spacing, ulp_error

INF, NAN = np.inf, np.nan


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32])
def test_rounding_is_within_half_an_ulp_and_its_neighbour_is_not(dtype):
    info, rng = ml_dtypes.finfo(dtype), np.random.default_rng(0)
    want = (2.0 ** rng.uniform(info.minexp - info.nmant, info.maxexp - 0.1, 20_000)).astype(np.float32).astype(float)
    got = want.astype(dtype)
    assert ulp_error(got, want).max() <= 0.5
    assert ulp_error(np.nextafter(got, dtype(INF)), want).min() >= 0.5
    assert spacing(0, dtype) == float(info.smallest_subnormal)


@pytest.mark.parametrize(
    ("got", "want", "ieee", "saturating"),
    [
        (1, 1 + 2**-10, 1, 1),
        (0, 3 * 2**-24, 3, 3),
        (-0.0, 0, 0, 0),
        (NAN, NAN, 0, 0),
        (0, NAN, INF, 0),
        (NAN, 1, INF, INF),
        (NAN, INF, INF, INF),
        (INF, INF, 0, INF),
        (-INF, INF, INF, INF),
        (65504, INF, INF, 0),
        (INF, 65520, 0.5, INF),
        (INF, 65504, 1, INF),
        (INF, 1e300, 0, INF),
        (-INF, 1e300, INF, INF),
        (65504, 65504 + 3200, 100, 0),
    ],
)
def test_special_values(got, want, ieee, saturating):
    assert ulp_error(np.float16(got), want) == ieee
    assert ulp_error(np.float16(got), want, saturate=True) == saturating


def test_integers_and_bool_are_exact():
    assert ulp_error(np.int64([2**62, 2**62]), np.int64([2**62, 2**62 + 1])).tolist() == [0, INF]
    assert ulp_error([True, False], [True, True]).tolist() == [0, INF]


def test_shapes_must_agree():
    assert ulp_error(np.zeros((0, 3), np.float32), np.zeros((0, 3))).shape == (0, 3)
    with pytest.raises(ValueError, match="shape"):
        ulp_error(np.zeros(3, np.float32), np.zeros(1))
