"""Chooses the GPU architectures to compile for."""

import os
import re

import torch

from .toolkit import CPU_ONLY_ADVICE

Capability = tuple[int, int]

# Binaries for one minor version run on later ones.
FAMILIES = [(7, 5), (8, 0), (9, 0), (10, 0), (12, 0)]
OLDEST = FAMILIES[0]
# A build for every family serves the GPUs between and after them with this one's PTX.
PTX_FAMILY = (9, 0)
# In 12.4, cuda::ptx still lacks the bulk copies and barriers that they use.
OLDEST_TOOLKIT_FOR_HOPPER_KERNELS = (12, 6)


def choose_architectures(gpu_codes: list[str]) -> str:
    """A value for TORCH_CUDA_ARCH_LIST, given the codes that nvcc knows, such as sm_90."""
    requested = os.environ.get("TORCH_CUDA_ARCH_LIST")
    if requested and requested != "native":
        return requested

    def is_known(capability: Capability) -> bool:
        return "sm_{}{}".format(*capability) in gpu_codes

    families = list(filter(is_known, FAMILIES))
    gpus = _supported_gpus()
    if not gpus:
        return _as_list(families, with_ptx=[PTX_FAMILY])
    # The driver compiles an earlier family's PTX for a GPU that is newer than nvcc.
    stand_ins = [max(f for f in families if f <= gpu) for gpu in gpus if not is_known(gpu)]
    targets = sorted({*filter(is_known, gpus), *stand_ins})
    return _as_list(targets, with_ptx=[*stand_ins, targets[-1]])


def includes_hopper_kernels(architectures: str, toolkit_release: tuple[int, int]) -> bool:
    targets_hopper = re.search(r"\b(9\.0|Hopper)", architectures) is not None
    return targets_hopper and toolkit_release >= OLDEST_TOOLKIT_FOR_HOPPER_KERNELS


def _supported_gpus() -> list[Capability]:
    """Leaves out an old card, such as one that only drives the display."""
    gpus = [torch.cuda.get_device_capability(i) for i in range(torch.cuda.device_count())]
    if gpus and max(gpus) < OLDEST:
        raise SystemExit(
            f"torch_trt_ops needs a GPU of compute capability {_name(OLDEST)} or later, and this "
            f"machine's best has {_name(max(gpus))}. To build for another machine, set "
            f"TORCH_CUDA_ARCH_LIST to its GPU's capability. {CPU_ONLY_ADVICE}"
        )
    return [gpu for gpu in gpus if gpu >= OLDEST]


def _name(capability: Capability) -> str:
    return "{}.{}".format(*capability)


def _as_list(targets: list[Capability], with_ptx: list[Capability]) -> str:
    return ";".join(_name(target) + ("+PTX" if target in with_ptx else "") for target in targets)
