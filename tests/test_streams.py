"""What is true of every operator on a GPU: streams, graphs and memory."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from samples import ONE_OF_EACH, SAMPLES, each
from support import LAYOUTS, map_tensors
from torch.testing import assert_close

import torch_trt_ops as ops

pytestmark = pytest.mark.cuda


@each(SAMPLES)
def test_graph_replays_follow_their_inputs(sample):
    args = sample.arguments("cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = sample.function(*args)
    for _ in range(1000 if sample in ONE_OF_EACH else 3):
        fresh = sample.arguments("cuda")
        for old, new in zip(args, fresh, strict=True):
            if torch.is_tensor(old):
                old.copy_(new)
        graph.replay()
        assert_close(result, sample.function(*fresh))


def test_a_replayed_count_starts_from_zero():
    x = torch.tensor([3, 0, 3, 1], device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        counts = ops.bincount(x, size=5)
    x.copy_(torch.tensor([2, 2, 2, 4]))
    for _ in range(2):
        graph.replay()
        assert counts.tolist() == [0, 0, 3, 0, 1]


def test_capturing_bincount_without_size_is_refused():
    x = torch.tensor([1], device="cuda")
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        ops.increment(x)
        with pytest.raises(RuntimeError, match="give a size"):
            ops.bincount(x)


@each(SAMPLES)
@pytest.mark.filterwarnings("ignore:Synchronization debug mode")
def test_no_host_sync(sample):
    args = sample.arguments("cuda")
    expected = sample.function(*args)
    torch.cuda.set_sync_debug_mode("error")
    try:
        result = sample.function(*args)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert_close(result, expected)


def test_work_goes_on_the_current_stream():
    x = torch.zeros(1 << 20, device="cuda")
    ops.increment(x.clone().fill_(0))  # loading a kernel would wait for the delay below
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(50_000_000)
        assert (ops.increment(x.fill_(1), 2) == 3).all()


def test_threads_on_their_own_streams_share_no_state():
    def work(seed):
        with torch.cuda.stream(torch.cuda.Stream()):
            bins = 7 * 6**seed
            x = torch.randint(bins, (1500 + seed, 1500), device="cuda")
            pairs = [(ops.slice(x, [k, seed], [99, 1400]), x[k:99, seed:1400]) for k in range(20)]
            counts = torch.bincount(x.flatten(), minlength=bins)
            pairs += [(ops.bincount(x, size=bins), counts) for _ in range(20)]
            for sample in ONE_OF_EACH:
                args = sample.arguments("cpu")
                result = sample.function(*map_tensors(torch.Tensor.cuda, args))
                assert_close(map_tensors(torch.Tensor.cpu, result), sample.function(*args))
            return all(torch.equal(*pair) for pair in pairs)

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(8)))


def test_the_first_cuda_call_of_a_thread():
    x = torch.arange(99, device="cuda")
    ops.increment(x)  # leaves a cached block, so that allocating gives the thread no context
    with ThreadPoolExecutor(1) as pool:
        assert torch.equal(pool.submit(ops.increment, x).result(), x + 1)


NEED_SCRATCH = (
    "bincount",
    "confusion",
    "counting_sort",
    "fused_conv",
    "fused_norm-groups",
    "fused_norm-instances",
)


@each([s for s in SAMPLES if not s.label.startswith(NEED_SCRATCH)])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_allocates_only_the_result(sample, layout):
    args = map_tensors(LAYOUTS[layout], sample.arguments("cuda"))
    if sample.name == "fused_norm" and layout in ("padded", "stepped"):
        args = map_tensors(torch.Tensor.contiguous, args)  # it copies what is unevenly spaced
    before = torch.cuda.memory_stats()["allocation.all.allocated"]
    sample.function(*args)
    assert torch.cuda.memory_stats()["allocation.all.allocated"] == before + 1


def test_tensors_on_a_second_gpu():
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    for sample in SAMPLES:
        args = sample.arguments("cuda:1")
        expected = sample.function(*map_tensors(torch.Tensor.cpu, args))
        assert_close(sample.function(*args), map_tensors(lambda t: t.to("cuda:1"), expected))
    assert torch.cuda.current_device() == 0
