"""Loading, the self-check, the docs' snippets, the benchmarks, and files from earlier releases."""

import csv
import re
import shutil
import sys
from importlib.util import find_spec

import pytest
import torch
from layer_cases import CASES
from support import HAS_TORCHSCRIPT, ROOT, run_python
from torch import nn
from torch.testing import assert_close

import torch_trt_ops as ops

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SNIPPET = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)


def test_the_self_check_passes():
    printed = run_python("-m", "torch_trt_ops")
    assert f"built for torch {torch.__version__}" in printed and printed.count("matches") == 11


@pytest.mark.parametrize("in_place", [False, True])
def test_another_torch_is_refused_with_the_remedy(in_place, tmp_path):
    package = shutil.copytree(ROOT / "torch_trt_ops", tmp_path / "torch_trt_ops")
    (package / "_operators.abi3.so").touch()
    (package / "_build_facts.py").write_text("TORCH = '2.0.0'")
    if in_place:
        (tmp_path / "build_support").mkdir()
    script = f"import sys; sys.path.insert(0, {str(tmp_path)!r}); import torch_trt_ops"
    with pytest.raises(AssertionError, match=r"built for torch 2\.0\.0, but this is") as refusal:
        run_python("-c", script)
    source = "-e ." if in_place else "."
    assert f"{sys.executable} -m pip install --force-reinstall --no-deps {source}" in str(
        refusal.value
    )


@pytest.mark.parametrize(
    "private",
    [
        "_library.fake_impl.FakeImplCtx",
        "_subclasses.fake_tensor.FakeTensorMode",
        "_subclasses.functional_tensor.FunctionalTensorMode",
    ],
)
def test_eager_calls_survive_the_rename_of_a_private_class(private):
    name = private.rpartition(".")[2]
    script = f"""
import pytest, torch
del torch.{private}
with pytest.warns(UserWarning, match="only eager calls.*{name}"):
    import torch_trt_ops as ops
ids = torch.tensor([0, 2, 2])
print(ops.bincount(ids).tolist(), ops.increment_(ids).tolist())
"""
    assert run_python("-c", script) == "[1, 0, 2] [1, 3, 3]\n"


def test_importing_needs_no_private_function():
    script = """
import torch
del torch._prims_common.make_contiguous_strides_for, torch.utils._pytree.tree_leaves
import torch_trt_ops as ops
print(ops.increment(torch.ones(1)).item())
"""
    assert run_python("-c", script) == "2.0\n"


def test_threads_may_change_a_list_of_bounds_during_a_call():
    """On a free-threaded Python, where the import must also leave the GIL off."""
    script = """
import sys, threading, torch
has_gil = getattr(sys, "_is_gil_enabled", lambda: True)
had_gil = has_gil()
import torch_trt_ops as ops
assert has_gil() == had_gil
x, ends = torch.arange(4), [1000]

def replace_the_end():
    for end in range(1000, 500_000):
        ends[:] = [end]

thread = threading.Thread(target=replace_the_end)
thread.start()
print({len(ops.slice(x, [1], ends, [0])) for _ in range(20_000)})
thread.join()
"""
    assert run_python("-c", script) == "{3}\n"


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
    if find_spec("tensorrt_rtx") is None:
        snippets = [snippet for snippet in snippets if "import tensorrt_rtx" not in snippet]
    if not HAS_TORCHSCRIPT:
        snippets = [snippet for snippet in snippets if "torch.jit." not in snippet]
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
def test_benchmarks_write_results_and_a_chart(arguments, tmp_path):
    printed = run_python("-m", "benchmarks", *arguments, "--device", "cpu", "--out", tmp_path)
    results, chart = sorted(tmp_path.iterdir())
    lines = list(csv.DictReader(results.read_text().splitlines()))
    assert len({line["contender"] for line in lines}) > 1
    for line in lines:
        assert line["row"] in printed and line["torch"] == torch.__version__
        assert line.get("dropped") or float(line["call_us"]) > 0
    assert chart.read_bytes().startswith(b"\x89PNG")


def test_benchmarks_join_the_results_of_separate_runs(tmp_path):
    def run(folder, *arguments):
        printed = run_python("-m", "benchmarks", *arguments, "--out", tmp_path / folder)
        return next((tmp_path / folder).glob("*.csv")), printed.splitlines()

    measure = ["--device", "cpu", "--commit", "0123abc", "--only"]
    first, first_printed = run("first", *measure, "increment-tiny")
    second, second_printed = run("second", *measure, "prelu-tiny")
    joined, printed = run("joined", "--from", first, second)
    assert printed[2:4] == [first_printed[2], second_printed[2]]
    assert joined.read_text() == first.read_text() + second.read_text().partition("\n")[2]
    assert ",0123abc," in joined.read_text()

    second.write_text(second.read_text().replace(",workloads,", ",layouts,"))
    with pytest.raises(AssertionError, match="expected results of one suite"):
        run("mixed", "--from", first, second)


@pytest.fixture(params=sorted((ROOT / "tests/saved").iterdir()), ids=lambda path: path.name)
def release(request):
    return request.param


@pytest.mark.torchscript
def test_torchscript_files_saved_by_a_release_still_open(release):
    saved = torch.load(release / "expected.pt")
    scripted = torch.jit.load(release / "torchscript.pt")
    for label, arguments in saved["inputs"].items():
        assert_close(getattr(scripted, label)(*arguments), saved["results"][label])
    if release.name != "0.1.0":
        upscaler = torch.jit.load(release / "upscaler.pt")
        assert_close(upscaler(*saved["inputs"]["optimized"]), saved["upscaled"])


def test_files_saved_by_a_release_still_open(release):
    saved = torch.load(release / "expected.pt")
    inputs, results = saved["inputs"], saved["results"]
    layers = nn.ModuleDict({case.label: case.layer() for case in CASES if case.label in inputs})
    layers.load_state_dict(torch.load(release / "state_dict.pt"))
    pickled = torch.load(release / "layers.pickle", weights_only=False)
    for label, layer in pickled.items():
        assert_close(layer(*inputs[label]), results[label])
    for label, arguments in inputs.items():
        assert_close(layers[label](*arguments), results[label])
    program = torch.export.load(release / "exported.pt2")
    assert_close(program.module()(*inputs["optimized"]), results["optimized"])
    if release.name != "0.1.0":
        assert_close(torch.export.load(release / "layers.pt2").module()(inputs), results)
    for schema in (release / "schemas.txt").read_text().splitlines():
        old = torch._C.parse_schema(schema)
        now = getattr(torch.ops.torch_trt_ops, old.name.partition("::")[2]).default._schema
        assert now.is_backward_compatible_with(old)


def test_every_operator_is_released_or_in_the_changelog():
    released = "".join(path.read_text() for path in (ROOT / "tests/saved").glob("*/schemas.txt"))
    unreleased = (ROOT / "CHANGELOG.md").read_text().split("\n## ")[1]
    names = [name for name in ops.__all__ if hasattr(torch.ops.torch_trt_ops, name)]
    assert names and all(f"::{name}(" in released or f"`{name}`" in unreleased for name in names)
