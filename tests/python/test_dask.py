import os
import signal
from pathlib import Path

import distributed
import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy

import qplanes as qp
from support import assert_identical, folder_contents, normal, run


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with (
        distributed.LocalCluster(host="127.0.0.1", **options) as cluster,
        distributed.Client(cluster) as connected,
    ):
        yield connected


@pytest.fixture
def model():
    for folder in "model", "single", "cluster":
        Path(folder).mkdir()
    tensors = {f"{i}.weight": normal(100 + 90 * (i % 4), 999, seed=i) for i in range(14)}
    tensors |= {f"{i}.bias": normal(99, seed=i) for i in range(14)}
    tensors |= {"embed.weight": normal(600, 500), "head.weight": normal(600, 500)}
    safetensors.numpy.save_file(tensors, "model/model.safetensors", {"note": "é"})
    Path("model/config.json").write_text("{}")
    return tensors


def kill_the_first_worker_to_finish(marker):
    """Runs on each worker. The work that it has done is then lost with it."""
    commit = qp.Writer._commit

    def commit_or_die(writer):
        if not os.path.exists(marker):
            Path(marker).touch()
            os.kill(os.getpid(), signal.SIGKILL)
        commit(writer)

    qp.Writer._commit = commit_or_die


def test_a_cluster_shares_a_size_as_one_process_does(client, model):
    run("quantize", "model", "single/m.h5", "--bpw=3.5", "--max-shard-size=500KB")
    qp.dask.quantize("model", "cluster/m.h5", bpw=3.5, max_shard_size="500KB")
    assert folder_contents("cluster") == folder_contents("single")


@pytest.mark.parametrize("kills", [False, True])
def test_a_cluster_writes_the_files_that_one_process_does(client, model, kills):
    run("quantize", "model", "single/m.h5", "--bits=3", "--rule=1*=6", "--max-shard-size=500KB")
    if kills:
        client.run(kill_the_first_worker_to_finish, os.path.abspath("killed"))
    qp.dask.quantize("model", "cluster/m.h5", 3, rules={"1*": 6}, max_shard_size="500KB")
    assert os.path.exists("killed") == kills
    assert len(os.listdir("cluster")) == len(os.listdir("single")) > 4
    assert folder_contents("cluster") == folder_contents("single")


def test_a_failure_on_a_worker_leaves_the_old_set(client, model):
    qp.dask.quantize("model", "cluster/m.h5", max_shard_size="500KB", client=client)
    before = folder_contents("cluster")
    model["5.weight"][3, 3] = np.nan
    safetensors.numpy.save_file(model, "model/model.safetensors")
    with pytest.raises(ValueError, match=r"5\.weight.*NaN"):
        qp.dask.quantize("model", "cluster/m.h5", max_shard_size="500KB", client=client)
    assert folder_contents("cluster") == before


def test_lazy_arrays(client):
    tensors = {
        "w": qp.quantize(normal(301, 147).astype(ml_dtypes.bfloat16), 8),
        "flat": qp.quantize(normal(9999), 8),
        "codes": qp.pack(np.arange(999).reshape(3, 9, 37)),
        "kept": normal(301, 2),
        "scalar": np.float32(3),
        "empty": normal(0, 3),
    }
    qp.save_file(tensors, "m.h5", max_shard_size="50KB")
    for name, tensor in tensors.items():
        assert_identical(qp.dask.open_array("m.h5", name, rows=100).compute(), tensor)
    lazy = qp.dask.open_array("m.h5", "w", max_bits=3, rows=100)
    assert lazy.numblocks == (4, 1)
    assert_identical(
        lazy[95:205, 5:9].compute(), np.asarray(tensors["w"].top_planes(3))[95:205, 5:9]
    )
    qp.update_file("m.h5", {"w": qp.quantize(normal(301, 147, seed=1))})
    with pytest.raises(qp.Error, match="changed"):
        lazy.compute()
