"""Saves that are killed, interrupted or refused, and programs that share files."""

import errno
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import qplanes as qp
from support import (
    COMMAND,
    assert_identical,
    assert_same_tensors,
    folder_contents,
    normal,
    run,
    run_python,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
LAYOUTS = pytest.mark.parametrize("max_shard_size", [None, "300KB"])
KILLS = int(os.environ.get("QPLANES_SEEDS", "40"))


def version(number):
    """Every part of it says which it is."""
    return {f"t{i}": np.full(30_000, number * 10 + i, np.int32) for i in range(6)}


def save(number, max_shard_size):
    options = {"compression": "none", "max_shard_size": max_shard_size}
    qp.save_file(version(number), "m.h5", **options)


def whole_version():
    loaded = qp.load_file("m.h5")
    number = int(loaded["t0"][0]) // 10
    assert_same_tensors(loaded, version(number))
    return number


def in_child(work):
    """Starts a forked process, which ends with 0 unless the work raises."""
    if pid := os.fork():
        return pid
    status = 1
    try:
        work()
        status = 0
    finally:
        os._exit(status)


def ending(pid):
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


@LAYOUTS
@pytest.mark.parametrize("updates", [False, True])
def test_a_save_that_is_killed_leaves_one_whole_version(max_shard_size, updates):
    def save_for_ever():
        for number in range(seen[-1] + 1, 10**6):
            if updates:
                qp.update_file("m.h5", version(number))
            else:
                save(number, max_shard_size)

    start = time.perf_counter()
    save(0, max_shard_size)
    longest, seen, moments = 4 * (time.perf_counter() - start), [0], random.Random(0)
    while len(seen) <= KILLS or len(set(seen)) < 5:
        pid = in_child(save_for_ever)
        time.sleep(moments.uniform(0, longest))
        os.kill(pid, signal.SIGKILL)
        assert ending(pid) == -signal.SIGKILL
        seen.append(whole_version())
        longest *= 1.1 if seen[-1] == seen[-2] else 0.9
    assert seen == sorted(seen)
    for path in Path().glob(".qplanes-*"):
        path.unlink()


@LAYOUTS
def test_two_processes_save_to_one_path(max_shard_size):
    def saver(first):
        return lambda: [save(number, max_shard_size) for number in range(first, first + 30)]

    save(0, max_shard_size)
    children = in_child(saver(100)), in_child(saver(200))
    for _ in range(200):
        whole_version()
    assert list(map(ending, children)) == [0, 0]
    assert whole_version() in (129, 229)
    assert len(os.listdir()) == (4 if max_shard_size else 1)


def test_ctrl_c_stops_python_inside_a_tensor():
    save(0, None)
    before = folder_contents()
    code = """
import os, signal, threading, time, numpy as np, qplanes as qp
def interrupt():
    while len(os.listdir()) == 1:
        time.sleep(0.001)
    time.sleep(0.2)
    os.kill(os.getpid(), signal.SIGINT)
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Thread(target=interrupt).start()
qp.save_file({"w": np.broadcast_to(np.arange(4096.0), (2**26, 4096))}, "m.h5")
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, timeout=100)
    assert b"KeyboardInterrupt" in result.stderr
    assert folder_contents() == before


@pytest.fixture
def in_own_mounts():
    """The start of a command that may mount file systems which only it sees."""
    words = "unshare", "--map-root-user", "--mount"
    trial = subprocess.run([*words, "mount", "-t", "tmpfs", "none", "."], capture_output=True)
    if trial.returncode:
        pytest.skip("this system allows no private mounts")
    return words


@LAYOUTS
def test_a_disk_that_fills_at_any_point(in_own_mounts, max_shard_size):
    code = f"""
        import os, subprocess, qplanes as qp
        from test_faults import save, whole_version
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m", "none", "."], check=True)
        os.chdir(os.getcwd())
        save(0, {max_shard_size!r})
        names = set(os.listdir())
        with open("filler", "wb", 0) as filler:
            filler.write(bytes(2**21))
            for size in range(filler.tell(), 0, -4096):
                filler.truncate(size)
                try:
                    save(1, {max_shard_size!r})
                    break
                except OSError as error:
                    print(error.errno)
                assert whole_version() == 0 and set(os.listdir()) == names | {{"filler"}}
        assert whole_version() == 1
    """
    failures = run_python(code, *in_own_mounts).split()
    assert len(failures) > 100
    assert set(failures) == {str(errno.ENOSPC)}


@pytest.mark.parametrize(
    ("mount", "words"), [("size=1m", "No space left"), ("ro", "Read-only file system")]
)
def test_the_command_on_a_full_or_read_only_disk(in_own_mounts, mount, words):
    safetensors.numpy.save_file({"w": normal(2000, 2000)}, "in.safetensors")
    run("quantize", "in.safetensors", "m.h5")
    os.mkdir("disk")
    script = f'mount -t tmpfs -o {mount} none disk && "$@"; echo $? $(ls -A disk)'
    for command in (
        ["quantize", "in.safetensors", "disk/m.h5"],
        ["pack", "in.safetensors", "disk/m.h5", "--max-shard-size=1MB"],
        ["trim", "m.h5", "disk/m.h5", "--max-bits=3"],
        ["export", "m.h5", "disk/folder"],
    ):
        line = [*in_own_mounts, "sh", "-c", script, "sh", COMMAND, *command]
        result = subprocess.run(line, capture_output=True, text=True)
        assert (result.stdout, words in result.stderr) == ("1\n", True), result.stderr


@LAYOUTS
def test_a_folder_that_may_not_be_written(max_shard_size):
    def try_as_another_user():
        if os.geteuid() == 0:
            os.setuid(65534)
        for change in lambda: save(1, max_shard_size), lambda: qp.update_file("m.h5", remove="t0"):
            with pytest.raises(PermissionError, match=r"m\.h5"):
                change()

    save(0, max_shard_size)
    before = folder_contents()
    os.chmod(".", 0o555)
    status = ending(in_child(try_as_another_user))
    os.chmod(".", 0o700)
    assert (status, folder_contents()) == (0, before)


def test_a_forked_child_reads_and_writes_and_spares_its_parents_writer():
    def child():
        assert_identical(file.get_tensor("w"), tensor)
        qp.save_file({"w": qp.quantize(weights)}, "child.h5", compression="lz4")
        with pytest.raises(ValueError, match="process"):
            writer.add("b", weights)
        writer._handle = None

    weights = normal(2000, 2000)
    tensor = qp.quantize(weights)
    qp.save_file({"w": tensor}, "m.h5", compression="lz4")
    with qp.safe_open("m.h5") as file, qp.Writer("parent.h5") as writer:
        writer.add("a", tensor)
        children = [in_child(child) for _ in range(3)]
        assert_identical(file.get_tensor("w"), tensor)
        assert list(map(ending, children)) == [0, 0, 0]
    assert_same_tensors(qp.load_file("parent.h5"), {"a": tensor})
    assert Path("child.h5").read_bytes() == Path("m.h5").read_bytes()


@pytest.mark.parametrize("modules", ["h5py, hdf5plugin, qplanes", "qplanes, h5py, hdf5plugin"])
def test_h5py_in_the_same_process(modules):
    code = f"""
        import {modules}, numpy as np
        for _ in range(2):
            qplanes.save_file({{"w": np.arange(9999)}}, "m.h5", compression="lz4")
            with h5py.File("m.h5") as theirs, qplanes.safe_open("m.h5") as ours:
                print(theirs["tensors/w/data"][-1], ours.get_tensor("w")[-1])
    """
    assert run_python(code).split() == ["9998"] * 4


def test_the_same_bytes_with_any_threads_and_instruction_set():
    tensors = {"w": normal(1500, 1501), "mask": normal(1999, 999) > 2, "ids": np.arange(99999)}
    safetensors.numpy.save_file(tensors, "in.safetensors")
    results = []
    for isa, threads in ("baseline", 1), ("avx2", 2), ("avx512", 7):
        environment = os.environ | {"QPLANES_ISA": isa, "QPLANES_THREADS": str(threads)}
        os.mkdir(isa)
        for command, *options in ["quantize", "--max-shard-size=2MB"], ["pack"]:
            run(command, "in.safetensors", f"{isa}/{command}.h5", *options, env=environment)
        results.append(folder_contents(isa))
    assert results[0] == results[1] == results[2]
