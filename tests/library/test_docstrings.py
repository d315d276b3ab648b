"""What `help()` shows of the public classes."""

import doctest
import inspect

import pytest
import torch

import melmill

CLASSES = [name for name in melmill.__all__ if name != "__version__"]


@pytest.mark.parametrize("name", CLASSES)
def test_each_class_has_an_example_that_runs(name, output, tmp_path, monkeypatch):
    (tmp_path / "results").mkdir()
    (tmp_path / "results/demo").symlink_to(output.root)
    monkeypatch.chdir(tmp_path)
    imported = {"melmill": melmill, "torch": torch}
    text = getattr(melmill, name).__doc__ or ""
    examples = doctest.DocTestParser().get_doctest(text, imported, name, None, 0)
    failed, attempted = doctest.DocTestRunner(verbose=False).run(examples)
    assert attempted
    assert not failed


@pytest.mark.parametrize("name", CLASSES)
def test_each_method_has_a_docstring(name):
    """One inherited from Lhotse counts, as `help()` shows it."""
    cls = getattr(melmill, name)
    ours = [base for base in cls.__mro__ if base.__module__.startswith("melmill")]
    undocumented = [
        member
        for base in ours
        for member, value in vars(base).items()
        if (not member.startswith("_") or member == "__call__")
        and (inspect.isroutine(value) or isinstance(value, property))
        and not (value.__doc__ or _lhotse_documents(cls, member))
    ]
    assert not undocumented


def _lhotse_documents(cls, member):
    theirs = [base for base in cls.__mro__ if base.__module__.startswith("lhotse")]
    return any(member in vars(base) and getattr(base, member).__doc__ for base in theirs)
