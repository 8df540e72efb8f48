"""How close the prepared vectors are to those of plain float32 PyTorch, one text at a time.

python -m benchmarks.medqa.embedding [EVERY]

EVERY takes each n-th text only.
"""

import sys
from collections.abc import Sequence

import numpy as np
import torch

from egat_medqa.features.batching import context_texts
from egat_medqa.features.encoder import Encoder, Text

from .data import real_config, real_inputs


@torch.no_grad()
def report(name: str, encoder: Encoder, texts: Sequence[Text], vectors: np.ndarray, every: int) -> None:
    pairs = dict(zip(texts[::every], vectors[::every], strict=True))
    cosines = [encoder([text])[0].numpy() @ vector for text, vector in pairs.items()]
    print(
        f"{name}: {len(cosines):,} texts, least cosine {min(cosines):.6f}, median {np.median(cosines):.6f}", flush=True
    )


def main() -> None:
    inputs, every = real_inputs(), int(sys.argv[1]) if sys.argv[1:] else 1
    pipeline = inputs.pipeline(real_config())
    report("entities", inputs.encoder, [names[0] for names in inputs.graph.names], pipeline.entity_vectors, every)
    for split, questions in inputs.questions.items():
        texts, vectors = context_texts(questions, joint=False), pipeline.examples(questions, split).text_vectors
        for i, kind in enumerate(("questions", "options")):
            report(f"{split} {kind}", inputs.encoder, texts[i], vectors[i], every)


if __name__ == "__main__":
    main()
