import pytest
import torch
from hypothesis import HealthCheck, settings

LONG_SEEDS = 15
GPU_SKIP_REASONS = ("no GPU", "needs two GPUs")


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="over 100,000 random cases per device")
    parser.addoption(
        "--require-cuda", action="store_true", help="fail GPU tests if there is no GPU"
    )
    parser.addoption(
        "--forbid-skips", action="store_true", help="fail any skip that is not for want of a GPU"
    )


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        metafunc.parametrize(
            "seed", range(LONG_SEEDS if metafunc.config.getoption("--long") else 1)
        )


def pytest_configure(config):
    examples = 1000 if config.getoption("--long") else 150
    settings.register_profile(
        "seeded",
        max_examples=examples,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    settings.load_profile("seeded")
    config.addinivalue_line("markers", "cuda: needs a GPU")
    config.addinivalue_line("markers", "torchscript: needs torch 2.15 or earlier")
    config.addinivalue_line("markers", "huge: needs up to 12 GB of memory, or 40 GB on a GPU")


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        (pytest.fail if item.config.getoption("--require-cuda") else pytest.skip)("no GPU")
    if item.get_closest_marker("torchscript") and not hasattr(torch.jit, "script"):
        pytest.skip("this torch has no TorchScript")
    torch.manual_seed(0)


def fail_if_skipped(report, config):
    if config.getoption("--forbid-skips") and report.skipped and not hasattr(report, "wasxfail"):
        reason = report.longrepr[2].removeprefix("Skipped: ")
        if reason not in GPU_SKIP_REASONS:
            report.outcome, report.longrepr = "failed", f"--forbid-skips: {reason}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report(collector):
    return fail_if_skipped((yield), collector.config)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    return fail_if_skipped((yield), item.config)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def device(request):
    return request.param


@pytest.fixture(autouse=True)
def exact_convolutions():
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


@pytest.fixture
def deterministic():
    torch.use_deterministic_algorithms(True)
    yield
    torch.use_deterministic_algorithms(False)
