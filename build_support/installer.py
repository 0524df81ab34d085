"""Finds the environment that pip installs into, from inside a build that pip has isolated."""

import os
import site
import subprocess
import sys
from pathlib import Path

_PRINT_SEARCH_PATH = "import sys; print(*filter(None, sys.path), sep='\\n')"


def expose_target_environment() -> None:
    """Put the packages that the installer's Python can import last on the path.

    pip overwrites PYTHONPATH for a build, and may run it with the Python of a new virtual
    environment. Only pip's own process, our parent, still shows what the user started it with.
    """
    installer = Path(f"/proc/{os.getppid()}")
    program = _read_strings(installer / "cmdline")[0]
    python = program if Path(program).name.startswith("python") else sys.executable
    variables = (entry.partition("=") for entry in _read_strings(installer / "environ"))
    search_path = subprocess.check_output(
        [python, "-c", _PRINT_SEARCH_PATH],
        cwd=installer / "cwd",
        env={name: value for name, _, value in variables if name},
        text=True,
    )
    for folder in search_path.splitlines():
        site.addsitedir(folder)  # also follows the .pth file of an editable torch


def _read_strings(path: Path) -> list[str]:
    return os.fsdecode(path.read_bytes()).split("\0")
