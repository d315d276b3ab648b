import io
import pickletools
import zipfile

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from melmill.store import torch_file

VECTORS = arrays(np.float64, st.integers(1, 300), elements=st.floats(-1e30, 1e30))


def names_in(content):
    """The functions and classes that the file's pickle calls on."""
    pickled = zipfile.ZipFile(io.BytesIO(content)).read("archive/data.pkl")
    return {name for code, name, _ in pickletools.genops(pickled) if code.name == "GLOBAL"}


@given(st.dictionaries(st.from_regex(r"[a-z_]{1,12}", fullmatch=True), VECTORS), st.booleans())
def test_torch_loads_the_vectors(vectors, weights_only):
    loaded = torch.load(io.BytesIO(torch_file.to_bytes(vectors)), weights_only=weights_only)
    expected = {name: torch.from_numpy(values).float() for name, values in vectors.items()}
    torch.testing.assert_close(loaded, expected, rtol=0, atol=0, check_stride=True)


def test_torch_itself_still_writes_the_private_names():
    torch.save({"a": torch.ones(3)}, theirs := io.BytesIO())
    ours = names_in(torch_file.to_bytes({"a": np.ones(3)}))
    assert "torch._utils _rebuild_tensor_v2" in ours
    assert ours == names_in(theirs.getvalue())
