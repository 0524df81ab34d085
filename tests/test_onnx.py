"""Plain torch.onnx.export, checked with onnxruntime and TensorRT."""

import copy
from dataclasses import replace
from math import inf

import pytest
import torch
from layer_cases import CASES
from support import INT64_MAX, INT64_MIN, awkward_scores, tidy
from torch import nn
from torch.testing import assert_close

import torch_trt_ops as ops

onnxruntime = pytest.importorskip("onnxruntime")
pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


class Stateless(nn.Module):
    """The function that a ConfusionMatrix calls."""

    def __init__(self, layer):
        super().__init__()
        self.classes, self.ignored = layer.num_classes, layer.ignore_index
        self.batch_dims = layer.batch_dims

    def forward(self, target, prediction, weights=None):
        return ops.confusion_matrix(
            target, prediction, self.classes, self.ignored, weights, self.batch_dims
        )


def stateless(case):
    running = case.label.startswith("confusion_matrix")
    return replace(case, layer=lambda: Stateless(case.layer())) if running else case


(RUNNING,) = (case for case in CASES if case.label == "confusion_matrix")
each_stateless_case = pytest.mark.parametrize(
    "case", [*map(stateless, CASES)], ids=lambda case: case.label
)


def export(layer, inputs, dynamic_shapes=None):
    program = torch.onnx.export(
        copy.deepcopy(layer).eval(), inputs, dynamic_shapes=dynamic_shapes, verbose=False
    )
    assert {node.domain for node in program.model_proto.graph.node} == {""}
    return program.model_proto


def run(model, *inputs):
    session = onnxruntime.InferenceSession(model.SerializeToString())
    feed = {slot.name: x.numpy() for slot, x in zip(session.get_inputs(), inputs, strict=True)}
    first, *rest = map(torch.from_numpy, session.run(None, feed))
    return (first, *rest) if rest else first


def export_case(case, layer):
    return export(layer, case.inputs(5, "cpu"), case.dynamic_shapes())


@each_stateless_case
def test_onnxruntime_matches_at_other_sizes(case):
    layer = case.layer()
    model = export_case(case, layer)
    for size in (2, 5, 11):
        inputs = case.inputs(size, "cpu")
        assert_close(run(model, *inputs), copy.deepcopy(layer)(*inputs))


@pytest.mark.parametrize(("label", "node"), [("prelu_channel", "PRelu"), ("slice", "Slice")])
def test_native_nodes_are_used(label, node):
    (case,) = (case for case in CASES if case.label == label)
    assert node in {node.op_type for node in export_case(case, case.layer()).graph.node}


def test_slopes_stay_on_the_channel_axis():
    layer, x = ops.PReLU(2), -torch.ones(1, 2, 1, 2)
    layer.weight.data = torch.tensor([2.0, 3])
    assert run(export(layer, (x,)), x).flatten().tolist() == [-2, -2, -3, -3]


@pytest.mark.parametrize(
    ("start", "end", "step"),
    [(0, 8, 1), (-1, INT64_MAX, -1), (-20, INT64_MIN, -1), (12, 7, -1), (1, 5, INT64_MAX)],
)
def test_bounds_clamp_as_in_python(start, end, step):
    layer = nn.Sequential(ops.Slice([start], [end], [0], [step]), ops.Increment(100))
    model = export(layer, (torch.arange(9),), [{0: torch.export.Dim.DYNAMIC}])
    for length in (5, 10, 30):
        assert (
            run(model, torch.arange(length)).tolist() == [*range(100, 100 + length)][start:end:step]
        )


def test_inf_stays_in_its_place():
    vector, matrix = torch.tensor([inf, 2]), torch.tensor([[1, inf], [inf, 2]])
    assert run(export(ops.Diag(), (vector,)), vector).tolist() == [[inf, 0], [0, 2]]
    assert run(export(ops.DiagPart(), (matrix,)), matrix).tolist() == [1, 2]
    inputs = torch.tensor([0, 1]), vector
    assert run(export(ops.Bincount(3), inputs), *inputs).tolist() == [inf, 2, 0]


@pytest.mark.parametrize("size", [256, 257, None])
def test_bincount_on_both_sides_of_the_comparing_form(size):
    layer, x = ops.Bincount(size), torch.randint(0 if size is None else -5, 300, (999,))
    assert_close(run(export(layer, (x[:50],), [{0: torch.export.Dim.DYNAMIC}]), x), layer(x))


def test_a_negative_id_without_size_fails_at_run_time():
    model = export(ops.Bincount(None), (torch.tensor([0, 1, 2]),))
    with pytest.raises(Exception, match="out of data bounds"):
        run(model, torch.tensor([0, -1, 2]))


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.float64], ids=str)
def test_scores_follow_pytorch_at_ties_and_nan(dtype):
    layer = Stateless(ops.ConfusionMatrix(5))
    inputs = torch.randint(5, (2, 999)), awkward_scores((2, 5, 999), dtype)
    assert_close(run(export(layer, inputs), *inputs), layer(*inputs))


@pytest.mark.parametrize("size", [0, 3, 300])
def test_counting_sort_is_stable(size):
    layer, x = ops.CountingSort(size), torch.randint(-5, size + 5, (9999,))
    model = export(layer, (x[:50],), [{0: torch.export.Dim.DYNAMIC}])
    for length in (1, 9999):
        assert_close(run(model, x[:length]), layer(x[:length]))


def test_running_counts_are_refused():
    layer, inputs = RUNNING.layer().eval(), RUNNING.inputs(5, "cpu")
    for model in (layer, torch.export.export(layer, inputs)):
        with pytest.raises(Exception, match="ConfusionMatrix keeps counts from call to call"):
            torch.onnx.export(model, inputs, verbose=False)


@pytest.mark.parametrize("inc", [False, True, 2, 0.5])
def test_increment_of_bools(inc):
    x = torch.tensor([0, 255, 1], dtype=torch.uint8).view(torch.bool)
    assert_close(run(export(ops.Increment(inc), (x,)), x).double(), (tidy(x) + inc).double())


def test_bools_count_as_0_and_1():
    x = torch.tensor([0, 255, 1], dtype=torch.uint8).view(torch.bool)
    assert run(export(ops.Bincount(2), (x, x)), x, x).tolist() == [0, 2]


@each_stateless_case
def test_tensorrt_builds_an_engine(case):
    trt = pytest.importorskip("tensorrt_rtx")
    logger = trt.Logger(trt.Logger.ERROR)
    builder = trt.Builder(logger)
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, logger)
    assert parser.parse(export_case(case, case.layer()).SerializeToString()), parser.get_error(0)
    config, profile = builder.create_builder_config(), builder.create_optimization_profile()
    for index, shapes in enumerate(zip(*map(case.build, (2, 5, 11)), strict=True)):
        profile.set_shape(network.get_input(index).name, *(tuple(x.shape) for x in shapes))
    config.add_optimization_profile(profile)
    assert builder.build_serialized_network(network, config).nbytes > 0
