"""The operators that only `optimize` calls. The sanitizers run these."""

from itertools import product
from math import inf, nan

import pytest
import torch
import torch.nn.functional as F
from support import FLOATS, LAYOUTS, assert_identical, values

import torch_trt_ops as ops


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("layout", ["contiguous", "channels_last", "stepped"])
def test_filling_a_range_of_channels(layout, dtype, device):
    x = values((2, 24, 19, 23), dtype)
    x[0, 0, 0, :4] = torch.tensor([nan, -inf, -0.0, torch.finfo(dtype).tiny / 4], dtype=dtype)
    x = LAYOUTS[layout](x.to(device))
    buffer = LAYOUTS["channels_last"](values((2, 40, 19, 23), dtype).to(device))
    expected, fill = buffer.to("cpu", copy=True), torch.ops.torch_trt_ops._fused_norm_into_
    expected[:, 8:32] = x
    fill(buffer[:, 8:32], x)
    assert_identical(buffer, expected)

    steps = {"num_groups": 2, "activation": "relu"}
    expected[:, :8] = ops.fused_norm(buffer[:, 32:], **steps)
    for call in (fill, torch.compile(lambda *a, **k: fill(*a, **k), backend="aot_eager")):
        buffer[:, :8] = 0
        call(buffer[:, :8], buffer[:, 32:], **steps)
        torch.testing.assert_close(buffer.cpu(), expected, equal_nan=True)
    with pytest.raises(RuntimeError, match="out has shape"):
        fill(buffer[:, :24], x[:1])


@pytest.mark.parametrize(
    "settings",
    [
        ([3, 3], [2, 2], [1, 1], False),
        ([2, 5], [2, 1], [0, 2], False),
        ([2, 3], [2, 2], [0, 0], True),  # the last windows overhang
        ([2, 2], [2, 5], [1, 1], True),  # the last windows would start in the padding
        ([12, 16], [2, 3], [0, 0], True),  # one window, larger than the image
    ],
    ids=str,
)
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_max_pooling_for_optimize(settings, dtype, device):
    for channels in (24, 3):
        x = values((2, channels, 11, 14), dtype)
        x[0, 1, 4, 4], x[1, :, :3, :3] = nan, -inf
        y = torch.ops.torch_trt_ops._max_pool2d(LAYOUTS["channels_last"](x.to(device)), *settings)
        assert_identical(y, F.max_pool2d(x, *settings[:3], ceil_mode=settings[3]))
        some = LAYOUTS["channels_last"](x.repeat(1, 2, 1, 1).to(device))[:, channels:]
        assert_identical(torch.ops.torch_trt_ops._max_pool2d(some, *settings), y.cpu())
    torch.library.opcheck(
        torch.ops.torch_trt_ops._max_pool2d.default, (x.nan_to_num().to(device), *settings)
    )


@pytest.mark.parametrize("ceil_mode", [False, True])
def test_max_pooling_has_the_sizes_of_pytorch(ceil_mode):
    pool = torch.ops.torch_trt_ops._max_pool2d
    for size, window, stride in product(range(1, 9), range(1, 6), range(1, 6)):
        x = torch.empty(1, 1, size, 5, device="meta")
        for padding in range(window // 2 + 1):
            settings = [window, 1], [stride, 1], [padding, 0]
            try:
                expected = F.max_pool2d(torch.zeros(x.shape), *settings, ceil_mode=ceil_mode)
            except RuntimeError:
                with pytest.raises(RuntimeError, match="leave a result"):
                    pool(x, *settings, ceil_mode)
            else:
                assert pool(x, *settings, ceil_mode).shape == expected.shape


@pytest.mark.parametrize("factor", [2, 3, 4])
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_shuffling_pixels(factor, dtype, device):
    shuffle = torch.ops.torch_trt_ops._pixel_shuffle
    for channels, layout in ((3, "channels_last"), (4, "channels_last"), (1, "padded")):
        x, skip = (values((2, channels * c, 19, 23), dtype) for c in (factor**2, 1))
        x[0, 0, 0, :3] = torch.tensor([nan, -inf, -0.0])
        expected, moved = F.pixel_shuffle(x, factor), LAYOUTS[layout](x.to(device))
        assert_identical(shuffle(moved, factor), expected)
        expected += F.interpolate(skip, scale_factor=factor)
        assert_identical(shuffle(moved, factor, LAYOUTS["stepped"](skip.to(device))), expected)
    torch.library.opcheck(shuffle.default, (moved.nan_to_num(), factor, skip.to(device)))
