import json
import shutil

import numpy as np
import pytest
import torch

from egat_medqa.config import DEFAULT_ENCODER
from egat_medqa.errors import InputError
from egat_medqa.features import encoder as encoder_module
from egat_medqa.features.encoder import Encoder
from egat_medqa.runs import Run
from egat_medqa.train.inputs import load_inputs

from .helpers import read_lines, train

MODULES = {"": "Transformer", "1_Pooling": "Pooling"}
TEXTS = [
    "Gout",
    "A 60-year-old man has a red, swollen toe after a large meal. " * 30,
    "Which drug lowers the level of uric acid?",
    "Gout",
    "",
    "A woman has had a fever and a stiff neck for two days. " * 90,
    "25 mg/dL",
]


@pytest.fixture(params=["sample", "default"])
def encoder(request, small_data):
    if request.param == "sample":
        return Encoder(str(small_data / "encoder"), 512)
    request.getfixturevalue("real_data")
    try:
        return Encoder(DEFAULT_ENCODER, 512)
    except InputError as error:
        pytest.skip(str(error))


@pytest.mark.parametrize("texts", [TEXTS, [(TEXTS[2], text) for text in TEXTS[:4]]], ids=["split", "joint"])
def test_vectors_are_those_of_one_text_at_a_time(encoder, texts):
    with torch.no_grad():
        plain = torch.cat([encoder([text]) for text in texts]).numpy()
    np.testing.assert_allclose(encoder.embed(texts), plain, atol=1e-5)
    fast = encoder.embed_cached(texts, "texts", bfloat16=encoder.has_fast_bfloat16)
    assert (fast * plain).sum(1).min() > 0.9999


def test_a_batch_keeps_to_its_tokens_and_repeats_no_text(small_data, monkeypatch):
    monkeypatch.setattr(encoder_module, "BATCH_TOKENS", 100)
    encoder, shapes = Encoder(str(small_data / "encoder"), 512), []
    encoder.model.register_forward_hook(lambda _, __, out: shapes.append(out.last_hidden_state.shape))
    encoder.embed(TEXTS)
    assert sum(shape[0] for shape in shapes) == len(set(TEXTS)) > len(shapes)
    assert all(rows == 1 or rows * tokens <= 100 for rows, tokens, _ in shapes)
    assert encoder.embed([]).shape == (0, encoder.width)


def test_an_encoder_that_bfloat16_would_move_stays_in_float32(small_data):
    encoder = Encoder(str(small_data / "encoder"), 64)
    # Rounding loses the small differences on top of a large offset, which the normalisation then removes.
    dense = encoder.model.encoder.layer[0].output.dense
    dense.weight.data *= 100
    dense.bias.data += 1000
    exact = encoder.embed(TEXTS)
    assert (encoder.embed(TEXTS, bfloat16=True) * exact).sum(1).min() < 0.9999
    assert np.array_equal(encoder.embed_cached(TEXTS, "texts", bfloat16=True), exact)


def test_only_the_training_split_is_rounded_and_the_cache_keeps_it_apart(monkeypatch, small_config):
    monkeypatch.setattr(Encoder, "has_fast_bfloat16", True)
    config = small_config
    inputs = load_inputs(config, torch.device("cpu"))
    questions = inputs.questions["dev"]
    plain = inputs.pipeline(config).examples(questions)
    for split, fast, same in [("train", True, False), ("train", False, True), ("dev", True, True)]:
        examples = inputs.pipeline(config.replace(fast_embedding=fast)).examples(questions, split)
        assert np.array_equal(examples.text_vectors[0], plain.text_vectors[0]) == same
        assert np.array_equal(examples.subgraphs["relevance"], plain.subgraphs["relevance"]) == same


def with_pooling(small_data, folder, settings):
    """The sample's encoder as sentence-transformers would save it."""
    shutil.copytree(small_data / "encoder", folder)
    modules = [{"path": path, "type": f"sentence_transformers.models.{kind}"} for path, kind in MODULES.items()]
    (folder / "modules.json").write_text(json.dumps(modules))
    (folder / "1_Pooling").mkdir()
    (folder / "1_Pooling/config.json").write_text(json.dumps(settings))
    return str(folder)


@pytest.mark.parametrize(
    ("settings", "mode"),
    [
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, "cls"),
        ({"pooling_mode": "cls"}, "cls"),
        ({"pooling_mode_mean_tokens": True}, "mean"),
        ({"pooling_mode_max_tokens": True}, "max"),
        ({"pooling_mode_lasttoken": True}, "last"),
    ],
)
def test_an_encoder_pools_as_its_configuration_says(small_data, tmp_path, settings, mode):
    encoder, plain = Encoder(with_pooling(small_data, tmp_path / "e", settings), 64), str(small_data / "encoder")
    for text, vector in zip(TEXTS, encoder.embed(TEXTS), strict=True):
        states = encoder.model(**encoder.tokenize([text])).last_hidden_state[0].detach()
        pooled = {"cls": states[0], "mean": states.mean(0), "max": states.amax(0), "last": states[-1]}[mode]
        np.testing.assert_allclose(vector, pooled / pooled.norm(), atol=1e-5)
    assert encoder.fingerprint == Encoder(plain, 64, mode).fingerprint
    assert (encoder.fingerprint == Encoder(plain, 64).fingerprint) == (mode == "mean")


@pytest.mark.parametrize("settings", [{"pooling_mode": "weightedmean"}, {"pooling_mode": ["cls", "max"]}, {}, [1]])
def test_an_unknown_pooling_needs_the_flag(small_data, tmp_path, settings):
    source = with_pooling(small_data, tmp_path / "encoder", settings)
    with pytest.raises(InputError, match="--encoder-pooling"):
        Encoder(source, 64)
    assert Encoder(source, 64, "mean").pooling == "mean"


def test_a_run_keeps_its_pooling(small, small_data, tmp_path):
    source = with_pooling(small_data, tmp_path / "encoder", {"pooling_mode": "cls"})
    train(tmp_path / "run", *small, "--encoder", source, "--epochs", 1)
    run = Run(tmp_path / "run")
    assert run.config.encoder_pooling == run.pipeline.encoder.pooling == "cls"
    assert run.predict(run.questions("dev")) == read_lines(tmp_path / "run/predictions-dev.jsonl")
