import itertools

import pytest
import torch
from samples import IN_PLACE, SAMPLES, each
from support import tensors
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

import torch_trt_ops as ops

# vmap's fallback loop warns of a performance drop.
pytestmark = pytest.mark.filterwarnings("error:.*performance drop")


class KernelCalls(TorchDispatchMode):
    count = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.count += func.namespace == "torch_trt_ops" and not args[0].is_meta
        return func(*args, **(kwargs or {}))


def batches(sample, device):
    """Each choice of tensors to map over: the samples' arguments, the stacked ones, and in_dims."""
    draws = [sample.arguments(device) for _ in range(3)]
    slots = [i for i, arg in enumerate(draws[0]) if torch.is_tensor(arg)]
    for mapped in {*itertools.combinations(slots, 1), tuple(slots)}:
        dims = tuple(-1 if i in mapped else None for i in range(len(draws[0])))
        calls = [
            [(draw if i in mapped else draws[0])[i] for i in range(len(dims))] for draw in draws
        ]
        columns = zip(zip(*calls, strict=True), dims, strict=True)
        yield calls, [c[0] if d is None else torch.stack(c, d) for c, d in columns], dims


@each(SAMPLES)
def test_one_call_gives_what_a_loop_does(sample, device):
    for calls, stacked, dims in batches(sample, device):
        with KernelCalls() as kernel_calls:
            result = torch.vmap(sample.function, dims)(*stacked)
        assert kernel_calls.count == 1
        looped = zip(*(tensors(sample.function(*call)) for call in calls), strict=True)
        assert_close(tensors(result), [*map(torch.stack, looped)])


@each(IN_PLACE)
def test_in_place(sample, device):
    for calls, stacked, dims in batches(sample, device):
        mapped = torch.vmap(getattr(ops, sample.name + "_"), dims)
        if dims[0] is None:
            with pytest.raises(RuntimeError, match="does not map over the tensor written"):
                mapped(*stacked)
        else:
            expected = torch.stack([sample.function(*call) for call in calls])
            assert_close(mapped(*stacked), expected)
            assert_close(stacked[0].movedim(-1, 0), expected)


def test_nested_maps_and_adding(device):
    ids = torch.randint(5, (2, 3, 9), device=device)
    counts = torch.vmap(torch.vmap(lambda row: ops.bincount(row, size=5)))(ids)
    assert_close(counts, ops.bincount(ids, size=5, batch_dims=2))
    torch.vmap(ops.bincount_add_)(counts, ids)
    assert_close(counts, 2 * ops.bincount(ids, size=5, batch_dims=2))


@pytest.mark.parametrize("shape", [(2, 3, 9), (2, 3), (2, 3, 0)], ids=str)
def test_nested_sorts(shape, device):
    ids = torch.randint(-1, 6, shape, device=device)
    results = torch.vmap(torch.vmap(lambda row: ops.counting_sort(row, 5)))(ids)
    for index in itertools.product(range(2), range(3)):
        assert_close([result[index] for result in results], ops.counting_sort(ids[index], 5))


def test_samples_of_rank_0(device):
    x, slopes = torch.randn(2, 4, device=device)
    for function in (ops.prelu, ops.fused_prelu):
        assert_close(torch.vmap(function)(x, slopes), x.where(x > 0, x * slopes))


def test_arguments_are_checked_against_one_sample():
    with pytest.raises(RuntimeError, match="axes is -2"):
        torch.vmap(lambda x: ops.slice(x, [0], [1], [-2]))(torch.ones(3, 4))
    with pytest.raises(RuntimeError, match="expected a size"):
        torch.vmap(ops.bincount)(torch.ones(3, 4, dtype=torch.int64))
