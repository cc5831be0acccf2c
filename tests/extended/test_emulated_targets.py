"""Runs the kernels of processors that this machine may lack, with the layers that need no HDF5."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import ROOT, tool

WRAP_ALLOCATOR = "-Wl,--wrap=malloc,--wrap=calloc,--wrap=posix_memalign,--wrap=free"
PROGRAMS = {
    "fingerprint": [ROOT / "tests/extended/fingerprint.c"],
    "operations": [
        ROOT / "tests/extended/run_operations.c",
        *ROOT.glob("tests/c/operations/*.c"),
        WRAP_ALLOCATOR,
    ],
}


def build_with_cmake(processor, compiler):
    settings = [f"-DCMAKE_C_COMPILER={compiler}", "-DCMAKE_SYSTEM_NAME=Linux"]
    settings += [f"-DCMAKE_SYSTEM_PROCESSOR={processor}", "-DQPLANES_STORE=OFF"]
    tool("cmake", "-S", ROOT, "-B", processor, "-G", "Ninja", *settings)
    tool("cmake", "--build", processor, "--target", "qplanes_static")
    return [f"{processor}/lib/libqplanes.a"]


def build_with_simde():
    """Every tier of the dispatcher is the emulated one."""
    flags = [
        "-O1",
        "-w",
        "-Wno-psabi",
        "-ffp-contract=off",
        "-mavx2",
        "-mfma",
        "-mf16c",
        "-mbmi2",
        "-D_GNU_SOURCE",
        "-D__AVX512BW__",
        "-DQP_TARGET=avx512",
    ]
    flags += [f"-Dqp_backend_{tier}=qp_backend_avx512" for tier in ("baseline", "avx2")]
    flags += [f"-I{ROOT / folder}" for folder in ("tests/extended/simde", "include", "lib")]
    sources = [path for layer in ("core", "ops", "cpu") for path in ROOT.glob(f"lib/{layer}/*.c")]
    sources += ROOT.glob("lib/*/absent.c")
    objects = [f"{path.parent.name}_{path.stem}.o" for path in sources]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(
            pool.map(
                lambda source, out: tool("gcc", *flags, "-c", source, "-o", out), sources, objects
            )
        )
    return objects


def output_of(program, library, compiler, *emulator):
    flags = ["-O2", "-D_GNU_SOURCE", "-static", "-I", ROOT / "include"]
    tool(compiler, *flags, *PROGRAMS[program], *library, "-lm", "-o", program)
    return tool(*emulator, f"./{program}").splitlines()


@pytest.fixture(scope="module")
def native_fingerprint(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("native"))
        lines = output_of("fingerprint", build_with_cmake("x86_64", "gcc"), "gcc")
    assert len(set(lines)) == 128
    return lines


def test_neon(native_fingerprint):
    tools = "aarch64-linux-gnu-gcc", "qemu-aarch64"
    library = build_with_cmake("aarch64", tools[0])
    assert output_of("fingerprint", library, *tools) == native_fingerprint
    assert output_of("operations", library, *tools)[-1].endswith("passed on baseline")


def test_avx512(native_fingerprint):
    library = build_with_simde()
    assert output_of("fingerprint", library, "gcc") == native_fingerprint
    assert output_of("operations", library, "gcc")[-1].endswith("passed on avx512")
