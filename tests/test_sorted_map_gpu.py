"""The GPU sorted map against a plain dictionary."""

import numpy as np
import pytest

pytestmark = pytest.mark.gpu

LARGEST = 2**32 - 1


def draw_keys(rng, model):
    """Crowded, spread out, extreme or already present."""
    count = int(rng.choice([0, 1, 2, 15, 16, 17, 255, 256, 1025, 4097, 20_000]))
    pools = [
        lambda: rng.integers(0, 300, count),
        lambda: LARGEST - rng.integers(0, 5000, count),
        lambda: rng.integers(0, LARGEST, count, endpoint=True),
        lambda: rng.choice(list(model) or [0], count),
    ]
    return pools[rng.integers(len(pools))]().astype(np.uint32)


@pytest.mark.parametrize("merge", ["single_thread", "merge_path", "shift", "one_pass"])
@pytest.mark.parametrize("seed", range(3))
def test_random_operations_agree_with_a_dictionary(merge, seed):
    import cupy
    from kernels.sorted_map import merges
    from kernels.sorted_map.directory import Directory
    from kernels.sorted_map.gpu_map import SortedMap

    rng, numbers, model = np.random.default_rng(seed), SortedMap(capacity=4), {}
    for _ in range(120):
        operation, keys = rng.choice(["put", "put", "delete", "get", "ranges"]), draw_keys(rng, model)
        if operation == "put":
            values = rng.integers(0, LARGEST, len(keys), np.uint32, endpoint=True)
            numbers.put(keys, values, getattr(merges, merge))
            model.update(zip(keys.tolist(), values.tolist(), strict=True))
        elif operation == "delete":
            numbers.delete(keys)
            for key in keys.tolist():
                model.pop(key, None)
        elif operation == "get":
            directory, on_gpu = Directory(numbers.table), cupy.asarray(keys)
            by_prefix = directory.get(on_gpu), directory.get_in_piles(on_gpu, 6)
            for values, found in (numbers.get(keys, indexed=rng.random() < 0.8), *by_prefix):
                assert values.tolist() == [model.get(key, 0) for key in keys.tolist()]
                assert found.tolist() == [key in model for key in keys.tolist()]
        else:
            lows, ordered = keys[:5].tolist(), sorted(model)
            highs = rng.permutation(lows).tolist()
            wanted = [[key for key in ordered if low <= key <= high] for low, high in zip(lows, highs, strict=True)]
            offsets, listed, values = numbers.ranges(lows, highs)
            assert np.diff(offsets.get()).tolist() == list(map(len, wanted))
            assert listed.tolist() == [key for keys in wanted for key in keys]
            assert values.tolist() == [model[key] for key in listed.tolist()]
    assert list(numbers.items()) == sorted(model.items())


def test_single_operations():
    from kernels.sorted_map.gpu_map import SortedMap

    numbers = SortedMap()
    assert LARGEST not in numbers and 0 not in numbers
    numbers[LARGEST], numbers[0], numbers[0] = 0, 5, LARGEST
    assert (len(numbers), list(numbers), numbers[0], numbers[LARGEST]) == (2, [0, LARGEST], LARGEST, 0)
    del numbers[LARGEST]
    assert list(numbers.items(1)) == []
    with pytest.raises(KeyError):
        numbers[LARGEST]
    with pytest.raises(ValueError, match="whole numbers"):
        numbers[-1] = 1


@pytest.mark.parametrize("count", [1, 8191, 8193, 100_003])
@pytest.mark.parametrize("most", [5, LARGEST])
def test_piles_hold_the_batch_by_leading_bits_and_give_its_order_back(count, most):
    import cupy
    from kernels.sorted_map.piles import Piles

    keys = np.random.default_rng(count).integers(0, most, count, np.uint32, endpoint=True)
    piles = Piles(cupy.asarray(keys), bits=6)
    np.testing.assert_array_equal(piles.keys.get() >> 26, np.sort(keys) >> 26)
    values, found = piles.gather(piles.keys, piles.keys % 2 == 0)
    assert values.tolist() == keys.tolist() and found.tolist() == (keys % 2 == 0).tolist()
