"""The library with newer versions of HDF5, and under ThreadSanitizer."""

import os
import re
import shutil
from pathlib import Path

import h5py
import hdf5plugin
import numpy as np
import pytest
import safetensors.numpy

from support import COMMAND, ROOT, load_with_both, normal, tool

VERSIONS = ["1.14", "2"]
PLUGINS = os.environ | {"HDF5_PLUGIN_PATH": hdf5plugin.PLUGIN_PATH}


def build(folder, targets, *settings, **options):
    settings += "-DQPLANES_TESTS=ON", "-DQPLANES_CUDA=OFF", "-DCMAKE_C_FLAGS_RELEASE=-O1"
    settings += ("-DCMAKE_COMPILE_WARNING_AS_ERROR=ON",)
    tool("cmake", "-S", ROOT, "-B", folder, "-G", "Ninja", *settings, **options)
    tool("cmake", "--build", folder, "--target", *targets)


def test_thread_sanitizer():
    names = [f"test_{name}" for name in ("threads", "file", "pack", "quantize", "operations")]
    build("tsan", names, "-DCMAKE_C_FLAGS=-fsanitize=thread")
    settings = {"QPLANES_THREADS": "3", "TSAN_OPTIONS": "halt_on_error=1"}
    for name in names:
        # ThreadSanitizer cannot start where addresses are randomised too widely.
        tool("setarch", "-R", f"tsan/tests/{name}", env=os.environ | settings)


def install_hdf5(version):
    prefix = ROOT / f"build/hdf5-{version}"
    if not prefix.exists():
        # The system's libzip would load an OpenSSL that is too old for this HDF5.
        packages = f"hdf5={version}.*", "libzip"
        tool("micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", *packages)
    return prefix


@pytest.fixture(scope="module")
def installations(tmp_path_factory):
    """For each version, a folder with qplanes and HDF5's tools. Each build passes the C tests."""
    if not shutil.which("micromamba"):
        pytest.skip("the newer versions of HDF5 are installed with micromamba")
    top = tmp_path_factory.mktemp("hdf5")
    found = {"system": (COMMAND, Path(shutil.which("h5dump")).parent)}
    for version in VERSIONS:
        prefix = install_hdf5(version)
        # Not every package has such a file, and those beside it would bring in other libraries.
        for package, library in ("hdf5", "hdf5"), ("libzip", "zip"):
            (top / f"{package}.pc").write_text(
                f"Name: {package}\nDescription:\nVersion: {version}\n"
                f"Cflags: -I{prefix}/include\nLibs: -L{prefix}/lib -l{library}\n"
            )
        names = [f"test_{name}" for name in ("file", "damage", "threads")]
        environment = os.environ | {"PKG_CONFIG_PATH": str(top)}
        forget = "-U*store_libraries*", "-U*libzip*"
        build(top / "build", ["qplanes_command", *names], *forget, env=environment)
        for name in names:
            tool(top / "build/tests" / name)
        command = shutil.copy(top / "build/qplanes", top / f"qplanes-{version}")
        assert f"{prefix}/lib/libhdf5" in tool("ldd", command)
        found[version] = command, prefix / "bin"
    return found


@pytest.mark.parametrize("writer", ["system", *VERSIONS])
@pytest.mark.parametrize("reader", ["system", *VERSIONS])
def test_each_reads_what_the_others_wrote(installations, writer, reader):
    halves = np.resize(np.float16([0, -1.5, 96, 0.25]), 4000)
    tensors = {"w": normal(999, 301), "mask": normal(1501, 999) > 3, "halves": halves}
    safetensors.numpy.save_file(tensors, "in.safetensors", {"note": "é"})
    (writes, _), (reads, tools) = installations[writer], installations[reader]
    tool(COMMAND, "quantize", "in.safetensors", "expected.h5")
    tool(COMMAND, "export", "expected.h5", "expected.safetensors")
    tool(writes, "quantize", "in.safetensors", "one.h5")
    tool(writes, "quantize", "in.safetensors", "set.h5", "--compress=lz4", "--max-shard-size=99KB")
    tool(tools / "h5repack", "one.h5", "repacked.h5", env=PLUGINS)
    for name in "one", "set", "repacked":
        tool(reads, "verify", f"{name}.h5")
        tool(reads, "export", f"{name}.h5", f"{name}.safetensors")
        assert Path(f"{name}.safetensors").read_bytes() == Path("expected.safetensors").read_bytes()
        load_with_both(f"{name}.h5")

    with h5py.File("expected.h5") as file:
        planes = file["tensors/w/planes"][()].ravel()
    for dataset, values in ("/tensors/halves/data", halves), ("/tensors/w/planes", planes):
        dumped = tool(tools / "h5dump", "-y", "-d", dataset, "one.h5", env=PLUGINS)
        listed = tool(tools / "h5ls", "-dS", f"one.h5{dataset}", env=PLUGINS)
        for text in dumped.split("DATA {")[1], listed.split("Data:")[1]:
            assert list(map(float, re.findall(r"[-\d.]+", text))) == values.tolist()


@pytest.mark.parametrize("version", VERSIONS)
def test_the_frozen_samples_open(installations, version):
    for sample in ROOT.glob("format-spec/samples/*.h5"):
        tool(installations[version][0], "verify", sample)
