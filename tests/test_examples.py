import runpy
import subprocess
from pathlib import Path

import pytest
import torch
from support import ROOT
from torch import nn
from torch.testing import assert_close

import torch_trt_ops as ops


def test_expert_routing():
    example = runpy.run_path(ROOT / "examples/expert_routing.py")
    expected = example["loop_over_experts"](example["tokens"])
    assert expected.abs().mean() > 0.1
    assert_close(example["result"], expected, rtol=0, atol=0.03)


def test_mean_iou():
    right = 0.9 + 0.1 / 19
    mean_iou = runpy.run_path(ROOT / "examples/mean_iou.py")["mean_iou"]
    assert mean_iou == pytest.approx(right / (2 - right), abs=0.005)


def test_mean_iou_matches_torchmetrics():
    metrics = pytest.importorskip("torchmetrics.classification")
    example = runpy.run_path(ROOT / "examples/mean_iou.py")
    metric = metrics.MulticlassJaccardIndex(example["CLASSES"], ignore_index=example["UNLABELLED"])
    for target, scores in example["batches"]:
        metric.update(scores.cpu(), target.cpu())
    assert torch.equal(example["confusion"].matrix.cpu(), metric.confmat)
    assert example["mean_iou"] == pytest.approx(metric.compute().item())


@pytest.fixture(scope="module")
def cpp_program(tmp_path_factory):
    build = tmp_path_factory.mktemp("cpp")
    torch_root = f"-DTORCH_ROOT={Path(torch.__file__).parent}"
    subprocess.run(["cmake", "-S", ROOT / "examples/cpp", "-B", build, torch_root], check=True)
    subprocess.run(["cmake", "--build", build], check=True)
    return build / "run_model"


@pytest.mark.torchscript
def test_cpp_runs_torchscript_without_python(cpp_program, device, tmp_path):
    for binary in (cpp_program, ops.library_path()):
        needed = subprocess.check_output(["readelf", "--dynamic", binary], text=True)
        assert not any("NEEDED" in line and "python" in line for line in needed.splitlines())
    head = nn.Sequential(nn.BatchNorm1d(3), nn.PReLU(3)).eval()
    body = nn.Sequential(
        nn.Unflatten(2, (2, 2)), nn.Conv2d(3, 8, 1), nn.SiLU(), nn.Flatten(2)
    ).eval()
    program = torch.export.export(body, (torch.ones(1, 3, 4),))
    layers = ops.Slice([3], [0], [2], [-1]), ops.Increment(2), ops.Diag(0, 2), ops.DiagPart(0, 2)
    model = nn.Sequential(ops.optimize(head), ops.optimize(program), ops.PReLU(), *layers)
    torch.jit.script(model).save(tmp_path / "model.pt")
    command = [cpp_program, ops.library_path(), tmp_path / "model.pt", device]
    printed = torch.tensor([*map(float, subprocess.check_output(command).split())])
    assert_close(
        printed, model(torch.arange(-6.0, 6).view(1, 3, 4)).flatten(), rtol=1e-3, atol=1e-3
    )
    torch.save(torch.ones(1, 3, 4), tmp_path / "input.pt")
    assert subprocess.check_output([*command, tmp_path / "input.pt"]).endswith(b"us per call\n")
