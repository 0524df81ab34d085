"""Needs timm and a download of its ResNet-18 weights."""

import pytest
import torch

import torch_trt_ops as ops

timm = pytest.importorskip("timm")
datasets = pytest.importorskip("sklearn.datasets")


def test_a_pretrained_resnet_keeps_its_predictions():
    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    photos = torch.stack([torch.tensor(photo) for photo in datasets.load_sample_images().images])
    x = (photos.permute(0, 3, 1, 2) / 255 - 0.45) / 0.225
    fast = ops.optimize(model)
    with torch.no_grad():
        expected, actual = model(x), fast(x)
    assert fast.fusion_report.startswith("20 runs fused, with 37 of the 37")
    assert torch.equal(actual.topk(5).indices, expected.topk(5).indices)
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4)
