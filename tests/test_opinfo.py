"""PyTorch's own samples for the operators that ours stand in for."""

import pytest
from torch.testing import assert_close
from torch.testing._internal.common_methods_invocations import op_db

import torch_trt_ops as ops


def diag(x, diagonal=0):
    return ops.diag(x, diagonal) if x.dim() == 1 else ops.diag_part(x, diagonal)


def diag_embed(x, offset=0, dim1=-2, dim2=-1):
    return ops.diag(x, offset, -1).movedim((-2, -1), (dim1, dim2))


def diagonal(x, offset=0, dim1=0, dim2=1):
    return ops.diag_part(x.movedim((dim1, dim2), (-2, -1)), offset, -2)


def bincount(x, weights=None, minlength=0):
    counts = ops.bincount(x, weights, minlength)
    return counts if len(x) else counts.long()  # which torch returns for no ids, even with weights


OURS = {"nn.functional.prelu": ops.prelu} | {
    f.__name__: f for f in (diag, diag_embed, diagonal, bincount)
}


@pytest.mark.parametrize("name", OURS)
def test_samples(name, device):
    (info,) = (info for info in op_db if info.name == name)
    samples = [
        s for dtype in info.supported_dtypes(device) for s in info.reference_inputs(device, dtype)
    ]
    assert samples
    for sample in samples:
        results = (f(sample.input, *sample.args, **sample.kwargs) for f in (OURS[name], info))
        assert_close(*results, equal_nan=True)
