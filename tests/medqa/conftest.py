import os
import shutil
from pathlib import Path

import pytest
from accelerate.state import AcceleratorState

from egat_medqa.config import Config
from egat_medqa.data.graph_files import find_graph_files, read_graph
from egat_medqa.data.sample import sample_folder

from .helpers import run_cli


@pytest.fixture(scope="package", autouse=True)
def cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        folder = tmp_path_factory.mktemp("cache")
        patch.setenv("EGAT_CACHE", str(folder))
        yield folder


@pytest.fixture(autouse=True)
def fresh_accelerate():
    """Accelerate keeps one precision for a whole process."""
    yield
    AcceleratorState._reset_state(reset_partial_state=True)


@pytest.fixture(scope="package")
def real_data():
    if "EGAT_DATA" not in os.environ:
        pytest.skip("set EGAT_DATA to a folder with medqa/ and ddb/")
    return Path(os.environ["EGAT_DATA"])


@pytest.fixture(scope="package")
def real_graph(real_data):
    return read_graph(*find_graph_files(real_data / "ddb"))


@pytest.fixture(scope="package")
def small_data(cache, tmp_path_factory):
    """The sample with a few questions of each split, as a user's own folder."""
    folder = shutil.copytree(sample_folder(), tmp_path_factory.mktemp("small") / "data")
    for split, count in {"train": 42, "dev": 12, "test": 12}.items():
        file = folder / f"{split}.jsonl"
        file.write_text("".join(file.read_text().splitlines(keepends=True)[:count]))
    return folder


@pytest.fixture(scope="package")
def small_config(small_data):
    return Config.of(data=str(small_data), kg=str(small_data), encoder=str(small_data / "encoder"), fact_questions=0)


@pytest.fixture(scope="package")
def small(small_data):
    """Flags for a run of a fraction of a second."""
    data = ["--data", small_data, "--kg", small_data, "--encoder", small_data / "encoder"]
    return [*data, "--fact-questions", 0, "--epochs", 2, "--width", 16, "--batch-size", 8, "--micro-batch-size", 4]


@pytest.fixture(scope="package")
def sample_run(cache, tmp_path_factory):
    """The folder of `train` with no flags. Copy it before changing it."""
    folder = tmp_path_factory.mktemp("sample") / "run"
    run_cli("train", "--out", folder)
    return folder


@pytest.fixture(scope="package")
def small_run(small, tmp_path_factory):
    folder = tmp_path_factory.mktemp("reference") / "run"
    run_cli("train", *small, "--out", folder)
    return folder
