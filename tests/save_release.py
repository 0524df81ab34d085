"""Saves what later releases must open: PYTHONPATH=. python tests/save_release.py VERSION"""

import io
import sys
from zipfile import ZipFile

import torch
import torch.nn.functional as F
from layer_cases import CASES
from support import ROOT
from torch import nn

import torch_trt_ops as ops


class Every(nn.ModuleDict):
    def forward(self, inputs):
        return {label: self[label](*arguments) for label, arguments in inputs.items()}


class Upscaler(nn.Sequential):
    """For it, `optimize` writes into ranges of a buffer and ends in place."""

    def forward(self, x):
        y = F.max_pool2d(self[0](x).relu(), 3, 1, 1)
        y = self[3](torch.cat([self[1](y).relu(), F.group_norm(self[2](y) + y.sigmoid(), 2)], 1))
        return F.pixel_shuffle(y, 2) + F.interpolate(x, scale_factor=2.0)


# Both formats leave out source locations, which would record the author's folders.
def save_scripted(module, path):
    scripted = ZipFile(io.BytesIO(torch.jit.script(module).save_to_buffer()))
    with ZipFile(path, "w") as stripped:
        for entry in scripted.infolist():
            if not entry.filename.endswith(".debug_pkl"):
                stripped.writestr(entry, scripted.read(entry))


def save_exported(module, arguments, path):
    program = torch.export.export(module, arguments)
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)
    torch.export.save(program, path)


folder = ROOT / "tests/saved" / sys.argv[1]
folder.mkdir(parents=True)
layers = nn.ModuleDict({case.label: case.layer() for case in CASES}).eval()
inputs = {case.label: case.inputs(2, "cpu") for case in CASES}
image = inputs["optimized"]
upscaler = Upscaler(
    *(nn.Conv2d(*widths, 1) for widths in [(3, 8), (8, 8), (8, 8), (16, 12)])
).eval()

torch.save(layers.state_dict(), folder / "state_dict.pt")
torch.save(layers, folder / "layers.pickle")
save_scripted(layers, folder / "torchscript.pt")
save_scripted(ops.optimize(torch.export.export(upscaler, image)), folder / "upscaler.pt")
save_exported(layers["optimized"], image, folder / "exported.pt2")
save_exported(Every(layers), (inputs,), folder / "layers.pt2")
with torch.no_grad():
    expected = {"inputs": inputs, "results": Every(layers)(inputs), "upscaled": upscaler(*image)}
torch.save(expected, folder / "expected.pt")
names = [*ops.__all__, "_fused_norm_into_", "_max_pool2d", "_pixel_shuffle"]
operators = (getattr(torch.ops.torch_trt_ops, name, None) for name in names)
(folder / "schemas.txt").write_text("".join(f"{op.default._schema}\n" for op in operators if op))
