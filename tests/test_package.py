"""Loading, the self-check, the docs' snippets, the benchmarks, and files from earlier releases."""

import json
import re

import pytest
import torch
from layer_cases import CASES
from support import ROOT, run_python
from torch import nn
from torch.testing import assert_close

import torch_trt_ops as ops

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SNIPPET = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)


def test_the_self_check_passes():
    printed = run_python("-m", "torch_trt_ops")
    assert f"built for torch {torch.__version__}" in printed and printed.count("matches") == 10


def test_another_torch_is_refused_with_the_remedy():
    script = "import torch; torch.__version__ = '2.0.0'; import torch_trt_ops"
    with pytest.raises(
        AssertionError, match=r"this is torch 2\.0\.0.*pip install --force-reinstall"
    ):
        run_python("-c", script)


def test_importing_loads_nothing_heavy():
    script = "import sys, torch; old = {*sys.modules}; import torch_trt_ops\n"
    loaded = run_python("-c", script + "print(*{*sys.modules} - old)")
    heavy = ("onnx", "tensorrt", "matplotlib", "sympy", "_dynamo", "_inductor", "distributed")
    assert not [word for word in heavy if word in loaded]


@pytest.mark.parametrize(
    "page", [p for p in PAGES if SNIPPET.search(p.read_text())], ids=lambda p: p.name
)
def test_the_snippets_of_a_page_run_in_order(page, tmp_path):
    script = tmp_path / "page.py"
    snippets = SNIPPET.findall(page.read_text())
    if "import tensorrt_rtx" in "".join(snippets):
        pytest.importorskip("tensorrt_rtx")
    script.write_text(
        "\n".join([f"import os; os.chdir({str(tmp_path)!r})", *snippets, "print('ran')"])
    )
    assert run_python(
        "-c", f"import runpy, torch_trt_ops; runpy.run_path({str(script)!r})"
    ).endswith("ran\n")


@pytest.mark.parametrize(
    "arguments",
    [
        ["workloads", "--only", "tiny|decode|diag-128"],
        ["interfaces", "--only", "prelu-tiny-f32 [^c]"],
        ["layouts", "--cases", "1"],
        ["counting", "--cases", "3"],
        ["recipes", "--only", "offsets-512"],
        ["models", "--only", "iresnet50-float32-small"],
        ["layers", "--only", "256x256 to"],
    ],
    ids=lambda arguments: arguments[0],
)
def test_benchmarks_write_results_a_table_and_a_chart(arguments, tmp_path):
    run_python("-m", "benchmarks", *arguments, "--device", "cpu", "--out", tmp_path)
    results, table, chart = sorted(tmp_path.iterdir())
    names = [result["row"]["name"] for result in json.loads(results.read_text())["results"]]
    assert names and all(name in table.read_text() for name in names)
    assert chart.read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("release", sorted((ROOT / "tests/saved").iterdir()), ids=lambda p: p.name)
def test_files_saved_by_a_release_still_open(release):
    saved = torch.load(release / "expected.pt")
    inputs, results = saved["inputs"], saved["results"]
    scripted = torch.jit.load(release / "torchscript.pt")
    layers = nn.ModuleDict({case.label: case.layer() for case in CASES if case.label in inputs})
    layers.load_state_dict(torch.load(release / "state_dict.pt"))
    pickled = torch.load(release / "layers.pickle", weights_only=False)
    for label, layer in pickled.items():
        assert_close(layer(*inputs[label]), results[label])
    for label, arguments in inputs.items():
        assert_close(getattr(scripted, label)(*arguments), results[label])
        assert_close(layers[label](*arguments), results[label])
    program = torch.export.load(release / "exported.pt2")
    assert_close(program.module()(*inputs["optimized"]), results["optimized"])
    for schema in (release / "schemas.txt").read_text().splitlines():
        old = torch._C.parse_schema(schema)
        now = getattr(torch.ops.torch_trt_ops, old.name.partition("::")[2]).default._schema
        assert now.is_backward_compatible_with(old)


def test_every_operator_is_released_or_in_the_changelog():
    released = "".join(path.read_text() for path in (ROOT / "tests/saved").glob("*/schemas.txt"))
    unreleased = (ROOT / "CHANGELOG.md").read_text().split("\n## ")[1]
    names = [name for name in ops.__all__ if hasattr(torch.ops.torch_trt_ops, name)]
    assert names and all(f"::{name}(" in released or f"`{name}`" in unreleased for name in names)
