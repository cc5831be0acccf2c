"""Builds the layers that need no HDF5 for Arm, and compares their results with this machine's."""

from support import ROOT, tool


def fingerprint(processor, compiler, *emulator):
    settings = [f"-DCMAKE_C_COMPILER={compiler}", "-DCMAKE_SYSTEM_NAME=Linux"]
    settings += [f"-DCMAKE_SYSTEM_PROCESSOR={processor}", "-DQPLANES_STORE=OFF"]
    source = ROOT / "tests/extended/fingerprint.c"
    library = f"{processor}/lib/libqplanes.a"
    tool("cmake", "-S", ROOT, "-B", processor, "-G", "Ninja", *settings)
    tool("cmake", "--build", processor, "--target", "qplanes_static")
    tool(compiler, "-static", "-I", ROOT / "include", source, library, "-lm", "-o", "program")
    return tool(*emulator, "./program").splitlines()


def test_neon_gives_the_same_bits():
    native = fingerprint("x86_64", "gcc")
    assert len(set(native)) == 128
    assert fingerprint("aarch64", "aarch64-linux-gnu-gcc", "qemu-aarch64") == native
