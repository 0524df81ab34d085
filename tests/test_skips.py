"""CI's --forbid-skips."""

import shutil

import pytest
from support import ROOT, run_python


@pytest.fixture
def run_tests(tmp_path):
    def run(source):
        shutil.copy(ROOT / "tests/conftest.py", tmp_path)
        (tmp_path / "test_it.py").write_text(f"import pytest\n{source}")
        return run_python("-m", "pytest", "--forbid-skips", tmp_path)

    return run


@pytest.mark.parametrize(
    "source",
    ["pytest.importorskip('missing')", "def test(): pytest.importorskip('missing')"],
    ids=["module", "test"],
)
def test_a_skip_fails(source, run_tests):
    with pytest.raises(AssertionError, match="--forbid-skips: could not import 'missing'"):
        run_tests(source)


def test_a_skip_for_want_of_a_gpu_passes(run_tests):
    assert "1 skipped" in run_tests("def test(): pytest.skip('no GPU')")
