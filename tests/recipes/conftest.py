import pytest

pytest.register_assert_rewrite("tests.recipes.material", "tests.recipes.kaldi_recipe")


@pytest.fixture(scope="session")
def librispeech(test_audio):
    """The files, shortest first."""
    files = (test_audio / "speech" / "librispeech").glob("*.flac")
    return sorted(files, key=lambda file: (file.stat().st_size, file.name))


@pytest.fixture(scope="session")
def recipe(tmp_path_factory, kaldi, librispeech):
    from tests.recipes.kaldi_recipe import KaldiRecipe

    return KaldiRecipe(tmp_path_factory.mktemp("recipe"), kaldi, librispeech)
