import functools
import hashlib
import http.server
import mmap
import os
import re
import shutil
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import transformers

from egat_medqa.data import download
from egat_medqa.data.question_files import SPLITS
from egat_medqa.data.sample import sample_folder
from egat_medqa.errors import InputError
from egat_medqa.features.encoder import Encoder
from egat_medqa.features.relevance import LanguageModelScorer
from egat_medqa.questions import Question
from egat_medqa.storage import cached_arrays
from egat_medqa.train.inputs import load_inputs

from .helpers import cli_error, run_cli


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("EGAT_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def site(tmp_path, small_data, own_cache, monkeypatch):
    """A local server in place of the two public homes. Yields the folder that it serves."""
    folder = tmp_path / "site"
    folder.mkdir()
    members = {f"clean/phrases_no_exclude_{s}.jsonl": (small_data / f"{s}.jsonl").read_bytes() for s in SPLITS}
    with zipfile.ZipFile(folder / "medqa.zip", "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    graph = {
        "ddb_names.json": b'{"Substance": ["1", "1"], "Patient": ["2", "1"]}',
        "ddb_relas.json": b'{"0": ["1", "2", "233"]}',
    }
    for name, content in graph.items():
        (folder / name).write_bytes(content)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        for name, path, files in (("MEDQA_SOURCE", "medqa.zip", members), ("GRAPH_SOURCE", "", graph)):
            checksums = {file: hashlib.sha256(content).hexdigest() for file, content in files.items()}
            monkeypatch.setattr(
                download, name, download.Source(f"http://127.0.0.1:{server.server_port}/{path}", checksums)
            )
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield folder
        server.shutdown()


def test_prepare_downloads_once(site, small_data, capsys):
    for _ in range(2):
        run_cli("prepare", "--encoder", small_data / "encoder")
        printed = capsys.readouterr().out
        assert "Graph: 2 entities" in printed and "train: 42 questions" in printed
        for file in site.iterdir():
            file.unlink()


@pytest.mark.parametrize("name", ["medqa.zip", "ddb_relas.json"])
@pytest.mark.parametrize("fault", ["cut", "missing"])
def test_a_bad_download_is_never_used_and_the_next_try_works(site, small_data, name, fault):
    whole = (site / name).read_bytes()
    (site / name).write_bytes(whole[:-9]) if fault == "cut" else (site / name).unlink()
    assert "cannot download" in cli_error("prepare", "--encoder", small_data / "encoder")
    (site / name).write_bytes(whole)
    run_cli("prepare", "--encoder", small_data / "encoder")


def test_an_archive_with_other_content_is_refused(site):
    source = download.MEDQA_SOURCE
    with pytest.raises(InputError, match="does not match"):
        download.fetch(source._replace(files=dict.fromkeys(source.files, "0" * 64)))


def test_the_checksums_are_those_of_the_real_files(real_data):
    known = {
        name.rpartition("/")[2]: c
        for s in (download.MEDQA_SOURCE, download.GRAPH_SOURCE)
        for name, c in s.files.items()
    }
    found = {f.name: hashlib.sha256(f.read_bytes()).hexdigest() for f in real_data.glob("*/*") if f.name in known}
    assert len(found) >= 4 and found.items() <= known.items()


def test_the_cache_is_built_once_mapped_and_never_half_written(own_cache):
    calls = []

    def compute():
        calls.append(None)
        return {"good": np.arange(3)}

    with pytest.raises(ValueError, match="pickle"):
        cached_arrays("kind", 1, ["first", "objects"], lambda: {"first": np.arange(3), "objects": np.array([{}])})
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: cached_arrays("kind", 1, ["good"], compute), range(4)))
    assert len(calls) == 1 and all(list(result) == ["good"] for result in results)
    assert isinstance(results[0]["good"].base.base, mmap.mmap)


@pytest.mark.parametrize("damage", [os.unlink, lambda file: os.truncate(file, file.stat().st_size - 9)])
def test_a_cache_entry_that_is_not_whole_is_rebuilt(site, own_cache, small_data, damage, monkeypatch):
    monkeypatch.setattr(Encoder, "has_fast_bfloat16", True)
    run_cli("prepare", "--encoder", small_data / "encoder")
    whole = {file: file.read_bytes() for file in own_cache.glob("*/*/*")}
    one_of_each = {(file.parent.parent, file.name): file for file in whole}
    assert len(one_of_each) == 13
    for file in one_of_each.values():
        damage(file)
        run_cli("prepare", "--encoder", small_data / "encoder")
        assert file.read_bytes() == whole[file]


def test_the_sample_is_rebuilt_when_it_lacks_a_file(own_cache):
    (sample_folder() / "encoder/tokenizer.json").unlink()
    assert (sample_folder() / "encoder/tokenizer.json").is_file()


def test_subgraphs_are_rebuilt_exactly_when_an_input_or_setting_changes(own_cache, small_data, small_config):
    config = small_config

    def entries_after(config, questions=slice(None)):
        inputs = load_inputs(config, torch.device("cpu"))
        inputs.pipeline(config).examples(inputs.questions["dev"][questions], "dev")
        return len(list(own_cache.glob("subgraphs-*/*/")))

    other_graph = own_cache.parent / "other.csv"
    other_graph.write_text((small_data / "triples.csv").read_text() + "new,may_treat,newer\n")
    assert entries_after(config) == entries_after(config.replace(seed=1, layers=3)) == 1
    changes = [
        {"max_nodes": 2},
        {"subgraph": "hops"},
        {"subgraph": "hops", "hops": 1},
        {"max_tokens": 8},
        {"kg": str(other_graph)},
    ]
    assert [entries_after(config.replace(**change)) for change in changes] == [2, 3, 4, 5, 6]
    assert entries_after(config, slice(1, None)) == 7


def test_pruning_ranks_by_cosine_to_the_context(small_config):
    config = small_config.replace(subgraph="hops")
    inputs = load_inputs(config, torch.device("cpu"))
    question = inputs.questions["dev"][0]
    vectors = inputs.encoder.embed([question.text, *question.options])
    whole, pruned = (
        inputs.pipeline(config.replace(max_nodes=n)).subgraphs(question, vectors[0], vectors[1:])[0]
        for n in (10_000, 8)
    )
    context = vectors[0] + vectors[1]
    others = whole.entity[whole.node_type == 3]
    cosines = inputs.encoder.embed([inputs.graph.names[e][0] for e in others]) @ context / np.linalg.norm(context)
    assert len(others) > 50
    assert set(pruned.entity[pruned.node_type == 3]) == set(others[np.argsort(-cosines)[:5]])


def test_the_language_models_score_is_the_masked_log_probability(small_data):
    scorer = LanguageModelScorer(str(small_data / "encoder"), 64)
    tokens = scorer.tokenize([("may treat", "cause")])
    wanted, tokens["input_ids"][0, -2] = int(tokens["input_ids"][0, -2]), scorer.tokenizer.mask_token_id
    expected = scorer.model(**tokens).logits[0, -2].log_softmax(0)[wanted].item()
    assert scorer.score("may treat", ["a much longer name", "cause"])[1] == pytest.approx(expected, abs=1e-5)


def test_a_long_text_keeps_its_end(small_data):
    vectors = Encoder(str(small_data / "encoder"), 8).embed(
        ["is " * 50 + "may treat", "for " + "is " * 9 + "may treat"]
    )
    assert np.allclose(vectors[0], vectors[1], atol=1e-6)


@pytest.fixture
def pickled(small_data, tmp_path):
    """The sample's encoder, with pytorch_model.bin in place of its safetensors file."""
    encoder = Encoder(str(small_data / "encoder"), 8)
    encoder.save(folder := tmp_path / "pickled")
    (folder / "model.safetensors").unlink()
    torch.save(encoder.model.state_dict(), folder / "pytorch_model.bin")
    return folder


def test_pytorch_weights_give_the_same_encoder(small_data, pickled):
    assert Encoder(str(pickled), 8).fingerprint == Encoder(str(small_data / "encoder"), 8).fingerprint


def test_a_hub_model_with_pytorch_weights_calls_no_conversion_service(small_data, pickled, monkeypatch):
    def hub_file(repository, name, **options):
        return str(pickled / name) if (pickled / name).exists() else None

    loader, calls = transformers.modeling_utils, []
    resolve = loader._get_resolved_checkpoint_files
    monkeypatch.delenv("DISABLE_SAFETENSORS_CONVERSION", raising=False)
    monkeypatch.setattr(loader, "is_offline_mode", lambda: False)
    monkeypatch.setattr(loader, "cached_file", hub_file)
    monkeypatch.setattr(loader, "has_file", hub_file)
    monkeypatch.setattr(loader, "auto_conversion", lambda *args, **options: calls.append(args))
    monkeypatch.setattr(loader, "Thread", lambda **options: calls.append(options))
    monkeypatch.setattr(
        loader,
        "_get_resolved_checkpoint_files",
        lambda **options: resolve(**options | {"pretrained_model_name_or_path": "mock/encoder"}),
    )
    assert Encoder(str(pickled), 8).width == 32
    assert calls == []


def test_pytorch_weights_run_no_code_and_may_not_be_damaged(pickled, tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    file = pickled / "pytorch_model.bin"
    whole = file.read_bytes()
    torch.save({"weight": MakesAFolder()}, file)
    for content in (file.read_bytes(), whole[:-100], b"", b"version https://git-lfs.github.com/spec/v1\n"):
        file.write_bytes(content)
        with pytest.raises(InputError, match="pickled"):
            Encoder(str(pickled), 8)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("kind", [Encoder, LanguageModelScorer])
@pytest.mark.parametrize("lost", ["tokenizer*", "tokenizer.json"])
def test_a_model_without_its_tokenizer_is_refused(small_data, tmp_path, kind, lost):
    folder = shutil.copytree(small_data / "encoder", tmp_path / "encoder", ignore=shutil.ignore_patterns(lost))
    with pytest.raises(InputError, match="has no tokenizer"):
        kind(str(folder), 8)


def test_a_larger_models_tokenizer_is_refused(pickled):
    transformers.BertTokenizer(vocab={f"word{i}": i for i in range(999)}).save_pretrained(pickled)
    with pytest.raises(InputError, match="another model's"):
        Encoder(str(pickled), 8)


@pytest.mark.parametrize("rows", [1, 30])
def test_a_graph_of_ids_is_refused_with_a_request_for_names(small_data, tmp_path, rows):
    (tmp_path / "ids.csv").write_text("".join(f"DB0{1359 + i},DOID:{3393 + i},treats\n" for i in range(rows)))
    message = cli_error("train", "--data", small_data, "--kg", tmp_path / "ids.csv", "--out", tmp_path / "run")
    assert "name table" in message and not (tmp_path / "run").exists()


def test_a_question_without_entities_gets_bare_context_nodes(small_config):
    config = small_config
    examples = load_inputs(config, torch.device("cpu")).pipeline(config).examples([Question.of("Why?", ["so", "no"])])
    batch = examples.batch(np.arange(1))
    assert batch.node_row.tolist() == [0, 1] and batch.edge_index.shape == (2, 0)


def test_the_language_models_passes_are_stated_before_the_first(small, small_data, own_cache, monkeypatch, capsys):
    passes, stated = [], []

    def score(scorer, context, names):
        passes.append(len(names))
        stated.extend(re.findall(r"needs ([\d,]+) passes", capsys.readouterr().err))
        assert stated
        return np.zeros(len(names), np.float32)

    monkeypatch.setattr(LanguageModelScorer, "score", score)
    flags = [*small[:6], "--fact-questions", 5, "--subgraph", "hops", "--relevance", "lm"]
    for _ in range(2):  # the second time, the cache has it all
        run_cli("prepare", *flags, "--relevance-model", small_data / "encoder")
    assert stated == [f"{sum(passes):,}"] and "passes" not in capsys.readouterr().err
