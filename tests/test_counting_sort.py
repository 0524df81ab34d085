import pytest
import torch
from support import IDS, INT64_MAX, INT64_MIN, LAYOUTS, check, draw_ids, values

import torch_trt_ops as ops

LENGTHS = [1, 2, 31, 33, 512, 1023, 1025, 4097, 8192, 20_011, 131_072, 300_007]
SIZES = [0, 1, 8, 64, 255, 256, 257, 1024, 5000, 65_535, 65_536, 3_000_017]


@pytest.mark.parametrize(
    ("ids", "size", "ends", "order", "inverse"),
    [
        ([2, 0, 2, 0], 3, [2, 2, 4], [1, 3, 0, 2], [2, 0, 3, 1]),
        ([9, 1, -1, 0, 2], 2, [1, 2], [3, 1, 0, 2, 4], [2, 1, 3, 0, 4]),
        ([2**32, INT64_MIN, 0, INT64_MAX], 1, [1], [2, 0, 1, 3], [1, 2, 0, 3]),
        ([[1, 0], [0, 1]], 2, [2, 4], [1, 2, 0, 3], [2, 0, 1, 3]),
        ([1, 0], 0, [], [0, 1], [0, 1]),
        ([], 2, [0, 0], [], []),
        ([], 0, [], [], []),
        (1, 2, [0, 1], [0], [0]),
    ],
)
def test_known_orders(ids, size, ends, order, inverse, device):
    results = ops.counting_sort(torch.tensor(ids, dtype=torch.int64, device=device), size)
    assert [result.tolist() for result in results] == [ends, order, inverse]


@pytest.mark.parametrize("length", LENGTHS)
@pytest.mark.parametrize("size", SIZES)
def test_every_length_and_size(length, size, device):
    check("counting_sort", device, torch.randint(-1, size + 1, (length,)), size)
    check("counting_sort", device, draw_ids("skewed", 1, length, size + 1).int(), size, torch.int32)


@pytest.mark.parametrize("kind", ["uniform", "skewed", "constant", "runs", "padded"])
@pytest.mark.parametrize(
    ("length", "size"),
    [(700, 128), (8192, 256), (131_073, 64), (3_000_017, 7), (2_000_003, 3000), (1_000_003, 2**21)],
)
def test_every_distribution(kind, length, size, device):
    check("counting_sort", device, draw_ids(kind, 1, length, size), size)


@pytest.mark.parametrize("dtype", IDS, ids=str)
@pytest.mark.parametrize("layout", ["contiguous", "offset", "stepped", "expanded"])
def test_every_id_dtype(dtype, layout, device):
    for length, size in [(999, 100), (70_001, 256), (70_001, 65_536)]:
        x = values((length,), dtype, -500, size + 500)
        check("counting_sort", device, x, size, layout=LAYOUTS[layout])


def test_the_results_share_no_memory(device):
    results = ops.counting_sort(torch.tensor([1, 0, 1], device=device), 2)
    assert len({result.untyped_storage().data_ptr() for result in results}) == 3
    assert all(result.untyped_storage().nbytes() == result.nbytes for result in results)


@pytest.mark.parametrize("threads", [1, 3, 7])
def test_any_number_of_threads(threads):
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        check("counting_sort", "cpu", draw_ids("padded", 1, 200_003, 50), 50)
    finally:
        torch.set_num_threads(before)
