"""The built-in sample: a synthetic graph, questions and encoder, generated with no download.

Each question asks what treats an invented condition. All four options are the condition's neighbours, each by another
relation, and every substance is as likely as any other to be right. Only a model that reads relation types can answer.
"""

import csv
import itertools
import random
from pathlib import Path

import torch
import transformers

from ..questions import Question
from ..storage import cached_folder
from .question_files import json_lines

_SIZES = {"train": 1200, "dev": 200, "test": 400}
_FILES = (
    *(f"{split}.jsonl" for split in _SIZES),
    "triples.csv",
    *(f"encoder/{name}" for name in ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json")),
)
_RELATIONS = ("may_treat", "may_cause", "may_worsen", "is_a_test_for")
_TEMPLATES = ("Which substance treats {}?", "A patient has {}. What is the treatment?", "What is given for {}?")
_SYLLABLES = ["".join(pair) for pair in itertools.product("bdfgklmnprtvz", "aiou")]


def sample_folder() -> Path:
    """The folder with the sample's question files, triples.csv and encoder/."""
    return cached_folder("synthetic-sample-v1", None, _generate, _is_whole)


def _is_whole(folder: Path) -> bool:
    return all((folder / name).is_file() for name in _FILES)


def _generate(folder: Path) -> None:
    rng = random.Random(0)
    stems = ["".join(pair) for pair in itertools.product(_SYLLABLES, repeat=2)]
    substances = [stem + "zol" for stem in rng.sample(stems, 60)]
    conditions = iter(stem + "pox" for stem in rng.sample(stems, sum(_SIZES.values())))
    triples: list[tuple[str, str, str]] = []
    for split, size in _SIZES.items():
        questions = []
        for condition in itertools.islice(conditions, size):
            options, relations = rng.sample(substances, 4), rng.sample(_RELATIONS, 4)
            triples += zip(options, relations, itertools.repeat(condition))
            text = rng.choice(_TEMPLATES).format(condition)
            questions.append(Question.of(text, options, options[relations.index("may_treat")]))
        (folder / f"{split}.jsonl").write_text(json_lines(q.to_json() | {"synthetic": True} for q in questions))
    with (folder / "triples.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("head", "relation", "tail"), *triples])
    _save_encoder(folder / "encoder")


def _save_encoder(folder: Path) -> None:
    """A tiny untrained BERT: it tells texts apart and knows nothing."""
    pieces = [*"abcdefghijklmnopqrstuvwxyz0123456789?._", *_SYLLABLES]
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *pieces, *(f"##{piece}" for piece in pieces)]
    words += sorted(
        {word for text in (*_RELATIONS, "inverse_question_answer_mentions") for word in text.split("_")} - {"a"}
    )
    transformers.logging.disable_progress_bar()
    transformers.BertTokenizer(vocab={word: i for i, word in enumerate(words)}).save_pretrained(folder)
    shape = transformers.BertConfig(
        vocab_size=len(words), hidden_size=32, num_hidden_layers=1, num_attention_heads=2, intermediate_size=32
    )
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        model = transformers.BertForMaskedLM(shape)
        # Large position vectors would drown the words.
        model.bert.embeddings.position_embeddings.weight.data *= 0.1
        model.bert.embeddings.token_type_embeddings.weight.data *= 0.1
    model.save_pretrained(folder)
