"""All that melmill takes from PyAV beyond its public interface."""

import ctypes
from functools import cache
from importlib.metadata import distributions


@cache
def libopus() -> ctypes.CDLL | None:
    """The one in PyAV's wheel. PyAV itself decodes only to 48 kHz, and with Python for each packet.

    A PyAV that is no wheel has none, and then shares the system's with libsndfile.
    """
    files = (file for found in distributions(name="av") for file in found.files or [])
    return next((ctypes.CDLL(str(f.locate())) for f in files if f.name.startswith("libopus")), None)
