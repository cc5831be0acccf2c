import os

import pytest
from hypothesis import HealthCheck, settings

# The same examples on every run. QPLANES_SEEDS asks for more of them.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("QPLANES_SEEDS", "40")),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    assert not list(tmp_path.rglob(".qplanes-*")), "a temporary file was left behind"
