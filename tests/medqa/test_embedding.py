import numpy as np
import pytest
import torch

from egat_medqa.config import DEFAULT_ENCODER
from egat_medqa.errors import InputError
from egat_medqa.features import encoder as encoder_module
from egat_medqa.features.encoder import Encoder
from egat_medqa.train.inputs import load_inputs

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
