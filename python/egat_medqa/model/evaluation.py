"""Scores for a set of questions, and what is reported of them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from ..errors import InputError
from ..features.batching import Examples
from ..progress import progress_bar
from ..questions import Question
from .scorer import QAModel


@torch.no_grad()
def score_options(
    model: QAModel, examples: Examples, name: str | None = None, rank: int = 0, ranks: int = 1
) -> torch.Tensor:
    """Every option's logit, in float32. Of several processes, each fills its share and leaves zeros elsewhere."""
    model.eval()
    device, size = next(model.parameters()).device, model.config.micro_batch_size
    scores = torch.zeros(examples.first_option[-1], device=device)
    for start in progress_bar(range(rank * size, len(examples), ranks * size), None if rank else name):
        indices = np.arange(start, min(start + size, len(examples)))
        scores[examples.options_of(indices)] = model.scores(examples.batch(indices).to(device))
    return scores


def predictions(questions: Sequence[Question], scores: torch.Tensor) -> list[dict[str, Any]]:
    """One record for each question. `answer` and `correct` are None where the answer is unknown.

    A question's `id` is kept where it has one.
    """
    if not scores.isfinite().all():
        raise InputError("the model's scores are not finite, so its training diverged; train it with a lower --lr")
    records = []
    per_question = scores.double().cpu().split([len(question.options) for question in questions])
    for index, (question, logits) in enumerate(zip(questions, per_question, strict=True)):
        best, known = int(logits.argmax()), question.answer is not None
        records.append(
            {
                "index": index,
                **({} if question.id is None else {"id": question.id}),
                "question": question.text,
                "prediction": question.labels[best],
                "answer": question.to_json()["answer_idx"],
                "correct": best == question.answer if known else None,
                "probabilities": dict(zip(question.labels, logits.softmax(0).tolist(), strict=True)),
            }
        )
    return records


def accuracy(records: Sequence[dict[str, Any]]) -> tuple[float, list[float]]:
    """The share of right answers among the known ones, and its 95% Wilson interval."""
    import scipy.stats  # slow to import, and not needed to answer a question

    marks = [record["correct"] for record in records if record["correct"] is not None]
    interval = scipy.stats.binomtest(sum(marks), len(marks)).proportion_ci(method="wilson")
    return sum(marks) / len(marks), [float(interval.low), float(interval.high)]


def describe(value: float, interval: Sequence[float]) -> str:
    return f"{value:.1%} (95% interval {interval[0]:.1%} to {interval[1]:.1%})"
