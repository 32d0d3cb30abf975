import numpy as np
import pytest
from echocast._base import extension
from echocast.dynamics import lorenz63
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(params=extension.SUPPORTED_ISAS)
def kernels(request, monkeypatch):
    """Runs the test once on each instruction set that this CPU has."""
    monkeypatch.setattr(extension, "kernels", extension.load_kernels(request.param))
    return extension.kernels


@pytest.fixture(scope="session")
def lorenz():
    rows = lorenz63(12_000)
    rows.flags.writeable = False
    return rows


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=["InPython", "OnTheCommandLine"])
def job(request, tmp_path, monkeypatch):
    """Runs a test of tables once through each interface."""
    import drivers

    monkeypatch.chdir(tmp_path)
    return getattr(drivers, request.param)()
