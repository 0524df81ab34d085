"""DTensor and DDP, with two gloo processes on loopback."""

import gc
import os

import torch
import torch.distributed as dist
from samples import IN_PLACE, SAMPLES
from support import map_tensors, scripted_if_possible, tensors
from torch import nn
from torch.distributed.tensor import Partial, Replicate, Shard, distribute_tensor, init_device_mesh
from torch.testing import assert_close

import torch_trt_ops as ops
import torch_trt_ops.dtensor


def check_every_sample(mesh):
    for sample in SAMPLES:
        x, *rest = sample.arguments("cpu")
        expected = sample.function(x, *rest)
        for dim in range(x.dim()):
            sharded = distribute_tensor(x, mesh, [Shard(dim)])
            others = map_tensors(lambda t: distribute_tensor(t, mesh, [Replicate()]), rest)
            result = sample.function(sharded, *others)
            whole = map_tensors(lambda t: t.full_tensor(), result)
            assert_close(whole, expected, msg=f"{sample.label} {dim}")
            if sample in IN_PLACE:
                assert result.placements == (Shard(dim),) or (dim > 0 and "silu" in rest)
            if sample in IN_PLACE and result.placements == (Shard(dim),):
                getattr(ops, sample.name + "_")(sharded, *others)
                assert_close(sharded.full_tensor(), expected)


def check_counts(mesh):
    ids = torch.randint(5, (4, 7))
    columns, rows = (distribute_tensor(ids, mesh, [Shard(dim)]) for dim in (1, 0))
    for size in (5, 3):  # a second size, so that a cached shape would show
        counts = ops.bincount(columns, size=size)
        assert counts.placements == (Partial(),) and counts.shape == (size,)
        assert_close(
            ops.bincount_add_(counts, rows).full_tensor(), 2 * ops.bincount(ids, size=size)
        )
    whole = distribute_tensor(torch.ones(5, dtype=torch.int64), mesh, [Replicate()])
    assert_close(ops.bincount_add_(whole, rows).full_tensor(), ops.bincount(ids, size=5) + 1)
    assert ops.bincount(rows, size=5, batch_dims=1).placements == (Shard(0),)
    assert ops.confusion_matrix(rows, rows, 5).placements == (Partial(),)
    assert ops.confusion_matrix(rows, rows, 5, batch_dims=1).placements == (Shard(0),)
    assert ops.slice(rows, [1], [3], [1]).placements == (Shard(0),)


def check_scores(mesh):
    target, scores, weights = torch.randint(5, (4, 7)), torch.randn(4, 5, 7), torch.rand(4, 7)
    columns, weight_columns = (distribute_tensor(t, mesh, [Shard(1)]) for t in (target, weights))
    for dim in range(3):  # the classes too
        sharded = distribute_tensor(scores, mesh, [Shard(dim)])
        sums = ops.confusion_matrix(columns, sharded, 5, weights=weight_columns)
        assert_close(sums.full_tensor(), ops.confusion_matrix(target, scores, 5, weights=weights))
    assert sums.placements == (Partial(),)


def check_sequences(mesh):
    """Each call differs from the one before in one argument, so that a stale plan would show."""
    x, vector, ids = torch.randn(4, 4), torch.randn(4), torch.randint(4, (4, 4))
    far, cube = -(2**62), torch.randn(4, 4, 4)
    sequences = {
        "increment": [(ids, inc) for inc in (2, 2.0, 2.5)] + [(ids > 1, i) for i in (True, 1, 1.0)],
        "prelu": [
            (x, vector, *rest) for rest in [("channel", 0), ("element", 0), (None, 0), (None, 1)]
        ],
        "fused_prelu": [
            (x, vector, None, None, None, 0),
            (x, None, vector, None, None, 0),
            (x, None, None, None, vector, 0),
            (x, None, None, vector, None, 0),
            (x, None, None, vector, None, -1),
        ],
        "slice": [
            (x, [-1], [far], [1], [-1]),
            (x, [-1], [far], [0], [-1]),
            (x, [-2], [far], [0], [-1]),
            (x, [-2], [0], [0], [-1]),
            (x, [-2], [0], [0], [-2]),
        ],
        "bincount": [
            (ids, None, 0, 4),
            (ids, x, 0, 4),
            (ids, x, 0, 3),
            (ids, None, 0, 3, torch.int32),
            (ids, None, 0, 3, torch.float32),
            (ids, None, 0, 3, torch.float32, 0, True),
            (ids, None, 0, 3, torch.float32, 1, True),
            (ids, None, 0, 3, torch.float32, 1, True, True),
        ],
        "confusion_matrix": [
            (ids, ids.T, 4, None),
            (ids, ids.T, 3, None),
            (ids, ids.T, 3, 1),
            (ids, cube, 3, 1),
            (ids, cube, 3, 1, x),
            (ids, cube, 3, 1, x, 1),
        ],
        "counting_sort": [(ids, 4), (ids, 3), (ids, 3, torch.int32)],
        "diag": [(x, 0, 0), (x, 0, 1), (x, 1, 1), (x, -2, 1)],
        "diag_part": [(cube, 0, 1), (cube, -1, 1), (cube, -2, 1)],
    }
    for name, calls in sequences.items():
        for first, *rest in calls:
            others = map_tensors(lambda t: distribute_tensor(t, mesh, [Replicate()]), rest)
            result = getattr(ops, name)(distribute_tensor(first, mesh, [Shard(0)]), *others)
            expected = getattr(ops, name)(first, *rest)
            for got, wanted in zip(tensors(result), tensors(expected), strict=True):
                assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype), (name, rest)
                assert_close(got.full_tensor(), wanted, msg=f"{name} {rest}")


class Evaluated(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.confusion = nn.Linear(1, 1), ops.ConfusionMatrix(2)

    def forward(self, labels):
        self.confusion(labels, labels)
        return self.linear(labels.float()[:, None])


def check_ddp(rank, device):
    for model in (Evaluated().to(device), *scripted_if_possible(Evaluated().to(device))):
        labels = torch.full((5,), rank, device=device)
        model(labels)
        parallel = nn.parallel.DistributedDataParallel(model)
        for _ in range(2):
            parallel(labels).sum().backward()
        total = model.confusion.matrix.clone()
        dist.all_reduce(total)
        assert total.tolist() == [[15, 0], [0, 15]]


def run_rank(rank, store, device):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    dist.init_process_group("gloo", init_method=f"file://{store}", rank=rank, world_size=2)
    torch.manual_seed(0)
    check_ddp(rank, device)
    if device == "cpu":  # plans do not depend on the device, and NCCL needs a GPU for each rank
        mesh = init_device_mesh("cpu", (2,))
        check_every_sample(mesh)
        check_counts(mesh)
        check_scores(mesh)
        check_sequences(mesh)
    gc.collect()  # a DDP model that outlives its group can abort the process
    dist.barrier()
    dist.destroy_process_group()


def test_two_ranks_match_one(tmp_path, device):
    ranks = torch.multiprocessing.spawn(run_rank, (tmp_path / "store", device), 2, join=False)
    while not ranks.join():
        pass
    assert [process.exitcode for process in ranks.processes] == [0, 0]
