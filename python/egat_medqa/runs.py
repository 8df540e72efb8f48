"""A finished run. Its folder holds all that is needed to answer questions, wherever it is moved."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from .data.question_files import read_questions
from .devices import device_for
from .errors import InputError
from .features.encoder import Encoder
from .features.pipeline import LINKERS, Pipeline
from .features.relevance import LanguageModelScorer
from .kg.graph import KnowledgeGraph
from .model.evaluation import predictions, score_options
from .model.scorer import QAModel
from .model.weights import load_weights, read_tensors
from .questions import Question
from .run_record import ASSETS, GRAPH, LINKER, WEIGHTS, read_config
from .storage import load_array


class Run:
    """A finished run, opened for use. `backend` defaults to the fastest on this machine, whatever trained it."""

    def __init__(self, folder: Path | str, *, backend: str = "fused") -> None:
        self.folder = Path(folder)
        self.config = read_config(self.folder).replace(backend=backend)
        if not (self.folder / WEIGHTS).exists():
            raise InputError(f"{folder} has not finished training; go on with: train --resume --out {folder}")
        self.device = device_for(backend)

    @cached_property
    def pipeline(self) -> Pipeline:
        assets, config = self.folder / ASSETS, self.config.replace(fast_embedding=False)
        vectors = load_array(assets / "entities.npy"), load_array(assets / "relations.npy")
        encoder = Encoder(self._pretrained("encoder"), config.max_tokens, config.encoder_pooling).to(self.device)
        scorer = None
        if config.relevance == "lm":
            scorer = LanguageModelScorer(self._pretrained("scorer"), config.max_tokens).to(self.device)
        linker = None
        if (self.folder / LINKER).exists():  # Release 0.2.0 saved none.
            linker = LINKERS[config.linker_version].load(self.folder / LINKER, negation=config.negation)
        return Pipeline(config, KnowledgeGraph.load(self.folder / GRAPH), encoder, scorer, vectors, linker)

    def _pretrained(self, name: str) -> str:
        """A saved model's folder. Without these settings, transformers might lower-case a cased model's input."""
        folder = self.folder / ASSETS / name
        if not (settings := folder / "tokenizer_config.json").is_file():
            raise InputError(f"{self.folder} has no tokenizer for its {name}: {settings} is missing")
        return str(folder.resolve())

    @cached_property
    def model(self) -> QAModel:
        """With the weights of the best dev epoch, in evaluation mode."""
        model = QAModel(self.config, self.pipeline.encoder, len(self.pipeline.relation_vectors))
        load_weights(model, read_tensors(self.folder / WEIGHTS)[0], self.folder / WEIGHTS)
        return model.to(self.device).eval()

    def questions(self, split: str) -> list[Question]:
        """The run's "dev" or "test" questions."""
        return read_questions(self.folder / ASSETS / f"{split}.jsonl", need_answers=False)

    def predict(self, questions: Sequence[Question], name: str | None = None) -> list[dict[str, Any]]:
        """See `evaluation.predictions`. With a `name`, progress is shown and the prepared data is cached."""
        examples = self.pipeline.prepare({name: questions})[name] if name else self.pipeline.examples(questions)
        return predictions(questions, score_options(self.model, examples, name))
