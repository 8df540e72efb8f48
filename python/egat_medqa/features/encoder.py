"""Text to vectors, with any Hugging Face encoder."""

import hashlib
import os
import pickle
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from safetensors import SafetensorError
from torch import Tensor, nn

from egat_kernels import fast_products

from ..errors import InputError
from ..progress import progress_bar
from ..storage import cached_arrays, digest
from .pooling import configured_pooling, pool

Text = str | tuple[str, str]
"""One text, or a question with one of its options."""

BATCH_TOKENS = 1536
"""Padding included. A batch of this size keeps its states in a processor's cache."""
BFLOAT16_SAMPLE_SIZE, BFLOAT16_MIN_COSINE = 32, 0.99995
"""Texts are embedded in bfloat16 only if so many of them stay this close to their float32 vectors."""


class Pretrained(nn.Module):
    """A model and its tokenizer, from the hub or a folder. Neither remote code nor code in a pickle is run."""

    def __init__(self, source: str, max_tokens: int, auto_class: Any) -> None:
        super().__init__()
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        # Otherwise transformers asks a service on the hub to convert a model that has only pytorch_model.bin.
        os.environ["DISABLE_SAFETENSORS_CONVERSION"] = "1"
        try:
            # Weights that a checkpoint lacks, such as an unused pooler, are drawn at random: draw the same each time.
            with torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(0)
                self.model, report = auto_class.from_pretrained(
                    source, weights_only=True, trust_remote_code=False, dtype=torch.float32, output_loading_info=True
                )
            self.tokenizer: Any = transformers.AutoTokenizer.from_pretrained(source, trust_remote_code=False)
        except (pickle.UnpicklingError, EOFError) as error:
            raise InputError(f"the weights of {source!r} are damaged, or hold more than tensors") from error
        except (OSError, ValueError, RuntimeError, SafetensorError) as error:
            raise InputError(f"cannot load the model {source!r}: {str(error).splitlines()[0]}") from error
        if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
            raise InputError(f"the model {source!r} has no trained weights for {missing[0]}")
        self._check_vocabulary(source)
        self.tokenizer.pad_token = self.tokenizer.pad_token or self.tokenizer.eos_token
        # An exam question ends with what it asks, so a long one loses its beginning.
        self.tokenizer.truncation_side, self.tokenizer.padding_side = "left", "right"
        positions = getattr(self.model.config, "max_position_embeddings", max_tokens)
        self.max_tokens: int = min(max_tokens, positions, self.tokenizer.model_max_length)
        self.eval()

    def _check_vocabulary(self, source: str) -> None:
        """Without its files, transformers makes a tokenizer of special tokens alone, to which every word is unknown."""
        vocabulary, added = self.tokenizer.get_vocab(), self.tokenizer.get_added_vocab()
        ids = [index for token, index in vocabulary.items() if token not in added and any(map(str.isalnum, token))]
        if not ids:
            raise InputError(f"the model {source!r} has no tokenizer: add its tokenizer.json or its vocabulary file")
        if max(ids) >= (size := getattr(self.model.config, "vocab_size", max(ids) + 1)):
            raise InputError(f"the tokenizer of {source!r} is another model's: this one has only {size:,} tokens")

    @cached_property
    def fingerprint(self) -> str:
        """Changes with the weights, the vocabulary or the length limit, and not with where they were loaded from."""
        weights = hashlib.sha256()
        for _, tensor in sorted(self.model.state_dict().items()):
            weights.update(tensor.cpu().contiguous().numpy().data)
        return digest([weights.hexdigest(), self.tokenizer.get_vocab(), self.max_tokens])

    def tokenize(self, texts: Sequence[Text]) -> Any:
        tokens = self.tokenizer(
            list(texts), padding=True, truncation=True, max_length=self.max_tokens, return_tensors="pt"
        )
        return tokens.to(self.model.device)

    def save(self, folder: Path) -> None:
        self.model.save_pretrained(folder)
        self.tokenizer.save_pretrained(folder)


class Encoder(Pretrained):
    """Embeds a text by pooling its tokens' last states, and scales the vector to length 1."""

    def __init__(self, source: str, max_tokens: int, pooling: str = "auto") -> None:
        super().__init__(source, max_tokens, transformers.AutoModel)
        self.width: int = self.model.config.hidden_size
        self.pooling = configured_pooling(source) if pooling == "auto" else pooling

    @cached_property
    def fingerprint(self) -> str:
        """Also changes with the pooling. Stored runs and caches know mean pooling by the model's fingerprint alone."""
        return super().fingerprint if self.pooling == "mean" else digest([super().fingerprint, self.pooling])

    def forward(self, texts: Sequence[Text]) -> Tensor:
        tokens = self.tokenize(texts)
        model = self.model.get_encoder() if self.model.config.is_encoder_decoder else self.model
        states = model(**tokens).last_hidden_state
        return nn.functional.normalize(pool(states, tokens["attention_mask"], self.pooling).float(), dim=1)

    @property
    def has_fast_bfloat16(self) -> bool:
        return self.model.device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))

    @torch.no_grad()
    def embed(self, texts: Sequence[Text], description: str | None = None, *, bfloat16: bool = False) -> np.ndarray:
        """[len(texts), width]. A `description` turns the progress bar on. A repeated text is embedded once."""
        row = {text: i for i, text in enumerate(dict.fromkeys(texts))}
        unique, vectors = list(row), np.empty((len(row), self.width), np.float32)
        with fast_products(), torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
            for rows in progress_bar(list(self._batches(unique)), description):
                vectors[rows] = self([unique[i] for i in rows]).cpu().numpy()
        return vectors[[row[text] for text in texts]]

    def _batches(self, texts: list[Text]) -> Iterator[np.ndarray]:
        """The rows of each batch. Texts of like length share one, so that little is padding."""
        lengths = [
            len(ids)
            for start in range(0, len(texts), 1024)
            for ids in self.tokenizer(
                texts[start : start + 1024], truncation=True, max_length=self.max_tokens
            ).input_ids
        ]
        rows = np.argsort(lengths, kind="stable")[::-1]
        budget = BATCH_TOKENS if self.model.device.type == "cpu" else 8 * BATCH_TOKENS
        while len(rows):
            batch, rows = np.split(rows, [max(budget // max(lengths[rows[0]], 1), 1)])
            yield batch

    def _tolerates_bfloat16(self, texts: Sequence[Text]) -> bool:
        sample = texts[:: len(texts) // BFLOAT16_SAMPLE_SIZE + 1]
        return bool(((self.embed(sample) * self.embed(sample, bfloat16=True)).sum(1) > BFLOAT16_MIN_COSINE).all())

    def embed_cached(self, texts: Sequence[Text], description: str, *, bfloat16: bool = False) -> np.ndarray:
        """`embed`, memory-mapped from the cache. `bfloat16` is followed only where it hardly moves the vectors."""

        def compute() -> dict[str, np.ndarray]:
            return {"vectors": self.embed(texts, description, bfloat16=bfloat16 and self._tolerates_bfloat16(texts))}

        kind = "embeddings-bfloat16-v1" if bfloat16 else "embeddings-v1"
        return cached_arrays(kind, [self.fingerprint, texts], ["vectors"], compute)["vectors"]
