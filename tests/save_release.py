"""Saves what later releases must open: PYTHONPATH=. python tests/save_release.py VERSION"""

import io
import sys
from zipfile import ZipFile

import torch
from layer_cases import CASES
from support import ROOT
from torch import nn

import torch_trt_ops as ops

folder = ROOT / "tests/saved" / sys.argv[1]
folder.mkdir(parents=True)
layers = nn.ModuleDict({case.label: case.layer() for case in CASES}).eval()
inputs = {case.label: case.inputs(2, "cpu") for case in CASES}

torch.save(layers.state_dict(), folder / "state_dict.pt")
torch.save(layers, folder / "layers.pickle")
# Both files leave out source locations, which would record the author's folders.
scripted = ZipFile(io.BytesIO(torch.jit.script(layers).save_to_buffer()))
with ZipFile(folder / "torchscript.pt", "w") as stripped:
    for entry in scripted.infolist():
        if not entry.filename.endswith(".debug_pkl"):
            stripped.writestr(entry, scripted.read(entry))
program = torch.export.export(layers["optimized"], inputs["optimized"])
for node in program.graph.nodes:
    node.meta.pop("stack_trace", None)
torch.export.save(program, folder / "exported.pt2")
with torch.no_grad():
    results = {label: layers[label](*arguments) for label, arguments in inputs.items()}
torch.save({"inputs": inputs, "results": results}, folder / "expected.pt")
# `optimize` puts two private operators into files.
names = [*ops.__all__, "_max_pool2d", "_pixel_shuffle"]
operators = (getattr(torch.ops.torch_trt_ops, name, None) for name in names)
(folder / "schemas.txt").write_text("".join(f"{op.default._schema}\n" for op in operators if op))
