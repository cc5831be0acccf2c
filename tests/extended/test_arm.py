"""Builds the layers that need no HDF5 for Arm, and compares their results with this machine's."""

import subprocess

from support import ROOT


def fingerprint(processor, compiler, *emulator):
    settings = [f"-DCMAKE_C_COMPILER={compiler}", "-DCMAKE_SYSTEM_NAME=Linux"]
    settings += [f"-DCMAKE_SYSTEM_PROCESSOR={processor}", "-DQPLANES_STORE=OFF"]
    source = ROOT / "tests/extended/fingerprint.c"
    library = f"{processor}/lib/libqplanes.a"
    for words in (
        ["cmake", "-S", ROOT, "-B", processor, "-G", "Ninja", *settings],
        ["cmake", "--build", processor, "--target", "qplanes_static"],
        [compiler, "-static", "-I", ROOT / "include", source, library, "-lm", "-o", "program"],
        [*emulator, "./program"],
    ):
        output = subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout
    return output.splitlines()


def test_neon_gives_the_same_bits():
    native = fingerprint("x86_64", "gcc")
    assert len(set(native)) == 128
    assert fingerprint("aarch64", "aarch64-linux-gnu-gcc", "qemu-aarch64") == native
