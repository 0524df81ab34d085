"""The networks of the benchmark, from the libraries that their users load them with."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Any

from torch import Tensor, nn


@dataclass
class Network:
    build: Callable[[], nn.Module]
    large: list[int]  # a serving-sized input
    small: list[int]  # one at which launches dominate


def built(module: str, function: str, *args: Any, **kwargs: Any) -> Callable[[], nn.Module]:
    return lambda: getattr(import_module(module), function)(*args, **kwargs)


class IBasicBlock(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        conv = partial(nn.Conv2d, out_channels=width, bias=False)
        self.bn1, self.bn2, self.bn3 = (nn.BatchNorm2d(c) for c in (inputs, width, width))
        self.conv1, self.prelu = conv(inputs, kernel_size=3, padding=1), nn.PReLU(width)
        self.conv2 = conv(width, kernel_size=3, stride=stride, padding=1)
        shortcut = [conv(inputs, kernel_size=1, stride=2), nn.BatchNorm2d(width)]
        self.shortcut = nn.Sequential(*shortcut) if stride == 2 else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        y = self.bn3(self.conv2(self.prelu(self.bn2(self.conv1(self.bn1(x))))))
        y += self.shortcut(x)
        return y


def iresnet50() -> nn.Module:
    """ArcFace's backbone, after its paper: no package ships it as a PyTorch module."""
    layers: list[nn.Module] = [
        nn.Conv2d(3, 64, 3, 1, 1, bias=False),
        nn.BatchNorm2d(64),
        nn.PReLU(64),
    ]
    inputs = 64
    for width, blocks in ((64, 3), (128, 4), (256, 14), (512, 3)):
        layers += [IBasicBlock(width if i else inputs, width, 1 if i else 2) for i in range(blocks)]
        inputs = width
    head = [nn.BatchNorm2d(512), nn.Flatten(), nn.Linear(512 * 49, 512), nn.BatchNorm1d(512)]
    return nn.Sequential(*layers, *head)


def conv_tasnet() -> nn.Module:
    """One stack of eight blocks of torchaudio's separator, on the encoded signal."""
    stack = {
        "input_dim": 128,
        "num_sources": 1,
        "kernel_size": 3,
        "num_feats": 128,
        "num_hidden": 512,
    }
    generator = import_module("torchaudio.models.conv_tasnet").MaskGenerator
    return generator(**stack, num_layers=8, num_stacks=1, msk_activate="relu")


spandrel = "spandrel.architectures."
IMAGES, IMAGE, PATCH = [64, 3, 224, 224], [1, 3, 224, 224], [1, 3, 64, 64]

NETWORKS = {
    "compact": Network(built(spandrel + "Compact", "Compact"), [1, 3, 720, 1280], PATCH),
    "iresnet50": Network(iresnet50, [64, 3, 112, 112], [1, 3, 112, 112]),
    "resnet50": Network(built("torchvision.models", "resnet50"), IMAGES, IMAGE),
    "esrgan": Network(
        built(spandrel + "ESRGAN", "ESRGAN", num_blocks=2, scale=1), [1, 3, 540, 960], PATCH
    ),
    "efficientnet_b0": Network(built("timm", "create_model", "efficientnet_b0"), IMAGES, IMAGE),
    "unet3d": Network(
        built(
            "monai.networks.nets",
            "UNet",
            3,
            1,
            2,
            (16, 32, 64, 128, 256),
            (2,) * 4,
            num_res_units=2,
        ),
        [4, 1, 96, 96, 96],
        [1, 1, 32, 32, 32],
    ),
    "conv_tasnet": Network(conv_tasnet, [4, 128, 4000], [1, 128, 200]),
}

# No kernel or rule was tuned to these.
OTHER_NETWORKS = {
    "resnet18": Network(built("timm", "create_model", "resnet18"), [32, 3, 320, 320], IMAGE),
    "vgg16_bn": Network(built("torchvision.models", "vgg16_bn"), [16, 3, 224, 224], IMAGE),
    "mobilenet_v2": Network(built("torchvision.models", "mobilenet_v2"), [128, 3, 192, 192], IMAGE),
    "darknet": Network(built("timm", "create_model", "cs3darknet_m"), [16, 3, 512, 512], IMAGE),
    "vnet2d": Network(
        built("monai.networks.nets", "VNet", 2, 1, 2, "prelu"), [8, 1, 256, 256], [1, 1, 64, 64]
    ),
    "compact24": Network(
        built(spandrel + "Compact", "Compact", num_feat=24, num_conv=8, upscale=2),
        [1, 3, 1080, 1920],
        PATCH,
    ),
}

# Tune no kernel or rule to these, so that they show what a user's own network gains.
UNSEEN_NETWORKS = {
    "resnet34": Network(built("torchvision.models", "resnet34"), [48, 3, 256, 256], IMAGE),
    "vovnet39": Network(built("timm", "create_model", "vovnet39a"), [24, 3, 288, 288], IMAGE),
    "repvgg_a1": Network(built("timm", "create_model", "repvgg_a1"), [96, 3, 224, 224], IMAGE),
    "mobilenet_v1": Network(
        built("timm", "create_model", "mobilenetv1_125"), [64, 3, 256, 256], IMAGE
    ),
    "dncnn": Network(
        built(spandrel + "DnCNN", "DnCNN", nc=96, nb=12), [2, 1, 480, 640], [1, 1, 64, 64]
    ),
    "unet2d": Network(
        built("monai.networks.nets", "BasicUNet", 2), [8, 1, 384, 384], [1, 1, 64, 64]
    ),
}
