"""The one-pass comparison on the GPU agrees with the general one on the host."""

from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest

from kernelrank.checking.limits import Expected
from kernelrank.checking.tensors import adopt
from kernelrank.checking.tolerance import Comparison
from kernelrank.checking.workspace import poison_byte
from kernelrank.config.variant import Tolerance
from kernelrank.device import devices
from kernelrank.support import dtypes

CUDA = devices.named("cuda")
pytestmark = pytest.mark.gpu
COUNT = 300_007
NO_RERUNS = SimpleNamespace(
    reruns=SimpleNamespace(nudge=lambda amount: False, measure_noise=lambda: None, movements_at=lambda *_: ())
)


def scan(got, reference, on_gpu, stated=None, movement=0.0):
    gpu = CUDA if on_gpu else devices.HOST
    values = adopt(reference).to(gpu)
    movement = movement if np.isscalar(movement) else adopt(movement).to(gpu)
    expected = Expected("out", values, got.dtype, reference.shape, movement)
    return Comparison(adopt(got).to(gpu), NO_RERUNS, expected, stated).scan(), expected.scale


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16, ml_dtypes.bfloat16])
def test_a_right_output_has_the_same_error_and_scale(dtype):
    reference = np.random.default_rng(0).standard_normal(COUNT)
    got = (reference * (1 + 1e-13)).astype(dtype)
    (host, host_scale), (card, card_scale) = scan(got, reference, False), scan(got, reference, True)
    assert (card.bad, card.error, card_scale) == (0, pytest.approx(host.error, 1e-9), pytest.approx(host_scale, 1e-12))
    pair = [adopt(each).to(CUDA) for each in (got, reference)]
    assert CUDA.largest_error(pair[0].data, pair[1].data, (pair[0].dtype, pair[1].dtype), (0.01, 1e-6, 0.0), card_scale)


@pytest.mark.parametrize("stated", [None, Tolerance(1e-3)])
@pytest.mark.parametrize(("have", "want"), [(1.01, 1), (np.nan, 1), (np.inf, 1), (1, np.inf), (1, np.nan)])
def test_one_wrong_element_at_the_end_is_found(have, want, stated):
    got, reference = np.ones(COUNT, np.float32), np.ones(COUNT)
    got[-1], reference[-1] = have, want
    found = scan(got, reference, True, stated)[0]
    assert (found.bad, found.first) == (1, COUNT - 1)


@pytest.mark.parametrize("dtype", [np.float64, np.float16, ml_dtypes.bfloat16])
def test_each_element_has_its_own_movement(dtype):
    got, reference, movement = np.ones(COUNT, np.float32), np.ones(COUNT), np.zeros(COUNT, dtype)
    got[7], movement[7] = 1.001, 0.002
    assert scan(got, reference, True, movement=movement)[0].bad == 0
    assert scan(got, reference, True, movement=np.roll(movement, 1))[0].bad == 1


@pytest.mark.parametrize("size", [1e-170, 1e200])
def test_the_scale_survives_squares_that_leave_float64(size):
    assert scan(np.full(9, size), np.full(9, size), True)[1] == pytest.approx(size, abs=0)


@pytest.mark.parametrize("dtype", [np.int8, np.int64, np.float16, np.complex128])
def test_wrong_and_unwritten_elements_are_counted_as_on_the_host(dtype):
    reference = np.ones(COUNT, dtype)
    got, poison = reference.copy(), poison_byte(dtypes.resolve(dtype), 0)
    got[[5, 299_999]] = 3
    got[70_001:70_004].view(np.uint8).fill(poison)
    for gpu in (devices.HOST, CUDA):
        expected = Expected("out", adopt(reference).to(gpu), got.dtype, reference.shape)
        found = Comparison(adopt(got).to(gpu), NO_RERUNS, expected, None, poison).scan()
        assert (found.bad, found.unwritten, found.first) == (5, 3, 5)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_one_wrong_element_among_many_with_the_same_bytes_is_found(dtype):
    reference = np.ones(2**24 + 9, dtype)
    got = reference.copy()
    got[[3, -2]] = 1 + 2**-7 * (dtype is not np.float16), 9
    found = scan(got, reference, True)[0]
    assert (found.bad, found.first, found.error) == (1, 2**24 + 7, 4)
