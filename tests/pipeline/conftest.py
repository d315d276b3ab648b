import pytest

from tests.emulator import driver

ON_A_GPU = pytest.param("gpu", marks=pytest.mark.gpu)


@pytest.fixture(params=["cpu", ON_A_GPU])
def gpu(request, monkeypatch):
    if request.param == "emulated":
        driver.install(monkeypatch)
    return request.param != "cpu"


def on(*devices):
    """Instead of the usual two. The emulator is slow, so it suits only a few seconds of audio."""
    return pytest.mark.parametrize(
        "gpu", [ON_A_GPU if d == "gpu" else d for d in devices], indirect=True
    )
