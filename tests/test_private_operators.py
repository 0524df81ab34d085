"""The operators that only `optimize` calls. The sanitizers run these."""

from math import inf, nan

import pytest
import torch
import torch.nn.functional as F
from support import FLOATS, LAYOUTS, assert_identical, values


@pytest.mark.parametrize("settings", [([3, 3], [2, 2], [1, 1]), ([2, 5], [2, 1], [0, 2])], ids=str)
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_max_pooling_for_optimize(settings, dtype, device):
    for channels in (24, 3):
        x = values((2, channels, 11, 14), dtype)
        x[0, 1, 4, 4], x[1, :, :3, :3] = nan, -inf
        y = torch.ops.torch_trt_ops._max_pool2d(LAYOUTS["channels_last"](x.to(device)), *settings)
        assert_identical(y, F.max_pool2d(x, *settings))
    torch.library.opcheck(
        torch.ops.torch_trt_ops._max_pool2d.default, (x.nan_to_num().to(device), *settings)
    )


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
