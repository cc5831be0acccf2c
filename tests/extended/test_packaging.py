"""Each way to install gives a package and a command that do the main job."""

import sys
from pathlib import Path

import numpy as np
import pytest

from support import ROOT, normal, tool


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    tool(sys.executable, "-m", "build", "--outdir", folder, ROOT)
    return folder


@pytest.mark.parametrize("form", ["git", "*.tar.gz", "*-cp311-abi3-*.whl"])
def test_install(form, built):
    tool(sys.executable, "-m", "venv", "venv")
    tool(
        "venv/bin/pip", "install", f"git+file://{ROOT}" if form == "git" else next(built.glob(form))
    )
    np.save("w.npy", normal(99, 99))
    tool("venv/bin/qplanes", "quantize", "w.npy", "m.h5")
    loaded = tool("venv/bin/python", "-c", "import qplanes as qp; print(qp.load_file('m.h5'))")
    assert "shape=(99, 99), bits=4" in loaded
    for name in "qplanes/py.typed", "qplanes/_core.pyi", "qplanes_reader.py":
        assert list(Path("venv").glob(f"lib/*/site-packages/{name}"))


def test_the_demo():
    assert "28 tensors in all" in tool(ROOT / "docs/demo")
