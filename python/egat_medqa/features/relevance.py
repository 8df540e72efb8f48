"""QA-GNN's relevance score (equation 2.13 of the thesis): an entity's likelihood after a context."""

from collections.abc import Sequence

import numpy as np
import torch
import transformers

from .encoder import Pretrained


class LanguageModelScorer(Pretrained):
    def __init__(self, source: str, max_tokens: int) -> None:
        super().__init__(source, max_tokens, transformers.AutoModelForMaskedLM)

    @torch.no_grad()
    def score(self, context: str, names: Sequence[str]) -> np.ndarray:
        """Per name: the mean log-probability of its tokens, all masked, after `context`. One pass of the model each."""
        scores = np.zeros(len(names), np.float32)
        for start in range(0, len(names), 8):
            tokens = self.tokenize([(context, name) for name in names[start : start + 8]])
            ids = tokens["input_ids"]
            in_name = ids.new_tensor(
                [[part == 1 for part in tokens.sequence_ids(row)] for row in range(len(ids))]
            ).bool()
            logits = self.model(
                **{**tokens, "input_ids": ids.masked_fill(in_name, self.tokenizer.mask_token_id)}
            ).logits
            losses = logits.new_zeros(ids.shape)
            losses[in_name] = torch.nn.functional.cross_entropy(logits[in_name], ids[in_name], reduction="none")
            scores[start : start + 8] = (-losses.sum(1) / in_name.sum(1).clamp(min=1)).cpu().numpy()
        return scores
