"""Models that other people wrote, each built as its library's users would, with a small input."""

import pytest

timm = pytest.importorskip("timm")
torchvision = pytest.importorskip("torchvision")
transformers = pytest.importorskip("transformers")
monai = pytest.importorskip("monai.networks.nets")
pytest.importorskip("spandrel")

from spandrel.architectures import ESRGAN, SPAN, Compact, RealCUGAN  # noqa: E402

IMAGE, PATCH, VOLUME = (2, 3, 64, 64), (1, 3, 24, 20), (1, 1, 32, 32, 32)


def from_torchvision(name, **options):
    return lambda: torchvision.models.get_model(name, weights=None, **options)


def from_timm(name, **options):
    return lambda: timm.create_model(name, **options)


def from_transformers(name, **options):
    config = getattr(transformers, f"{name}Config")
    return lambda: getattr(transformers, f"{name}Model")(config(**options))


def frozen_resnet():
    return torchvision.models.resnet18(norm_layer=torchvision.ops.FrozenBatchNorm2d)


def unet(**options):
    return lambda: monai.UNet(3, 1, 2, (8, 16, 32), (2, 2), **options)


ZOO = {
    "resnet50": (from_torchvision("resnet50"), IMAGE),
    "frozen_resnet18": (frozen_resnet, IMAGE),
    "mobilenet_v2": (from_torchvision("mobilenet_v2"), IMAGE),
    "mobilenet_v3_small": (from_torchvision("mobilenet_v3_small"), IMAGE),
    "shufflenet_v2": (from_torchvision("shufflenet_v2_x0_5"), IMAGE),
    "squeezenet": (from_torchvision("squeezenet1_1"), IMAGE),
    "googlenet": (from_torchvision("googlenet", init_weights=False, aux_logits=False), IMAGE),
    "regnet_y": (from_torchvision("regnet_y_400mf"), IMAGE),
    "lraspp": (from_torchvision("lraspp_mobilenet_v3_large", weights_backbone=None), IMAGE),
    "r2plus1d": (from_torchvision("r2plus1d_18"), (1, 3, 4, 32, 32)),
    "efficientnet_b0": (from_timm("efficientnet_b0", drop_path_rate=0.2), IMAGE),
    "tf_efficientnet_lite0": (from_timm("tf_efficientnet_lite0"), IMAGE),
    "densenet": (from_timm("densenet121", block_config=(3, 4, 2, 2)), IMAGE),
    "seresnet18": (from_timm("seresnet18"), IMAGE),
    "resnetv2_50d_gn": (from_timm("resnetv2_50d_gn"), IMAGE),
    "cspdarknet": (from_timm("cs3darknet_s"), IMAGE),
    "repvgg": (from_timm("repvgg_a0"), IMAGE),
    "ghostnet": (from_timm("ghostnet_050"), IMAGE),
    "hooked_features": (from_timm("resnet10t", features_only=True, feature_cls="hook"), IMAGE),
    "hf_resnet": (from_transformers("ResNet", depths=[1, 2, 1, 1]), IMAGE),
    "hf_regnet": (from_transformers("RegNet", depths=[1, 1, 1, 1]), IMAGE),
    "hf_mobilenet_v2": (from_transformers("MobileNetV2", depth_multiplier=0.5), IMAGE),
    "hf_mobilevit": (from_transformers("MobileViT"), IMAGE),
    "monai_unet": (unet(), VOLUME),
    "monai_residual_unet": (unet(num_res_units=2), VOLUME),
    "monai_basic_unet": (lambda: monai.BasicUNet(3, 1, 2, (8, 8, 16, 16, 32, 8)), VOLUME),
    "monai_segresnet": (lambda: monai.SegResNet(3, 8, 1, 2), VOLUME),
    "monai_vnet": (lambda: monai.VNet(2, 1, 2, "prelu"), (1, 1, 32, 32)),
    "compact": (lambda: Compact.Compact(num_feat=32, num_conv=4), PATCH),
    "esrgan": (lambda: ESRGAN.ESRGAN(num_blocks=2), PATCH),
    "span": (lambda: SPAN.SPAN(num_in_ch=3, num_out_ch=3), PATCH),
    "real_cugan": (lambda: RealCUGAN.UpCunet2x(), (1, 3, 40, 40)),
}
