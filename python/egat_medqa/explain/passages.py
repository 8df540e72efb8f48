"""What the linker found in a question's texts, and how much of them the encoder read."""

from ..features.batching import context_texts
from ..features.pipeline import Pipeline
from ..questions import Question
from .results import Link, Passage


def passages(pipeline: Pipeline, question: Question) -> list[Passage]:
    """The question's, then each option's."""
    cuts, names = _cuts(pipeline, question), pipeline.graph.names
    return [
        Passage(
            text,
            [Link(m.start, m.end, str(m.entity), names[m.entity][0], m.negated) for m in pipeline.linker.link(text)],
            cuts.get(text, 0),
        )
        for text in (question.text, *question.options)
    ]


def _cuts(pipeline: Pipeline, question: Question) -> dict[str, int]:
    """The characters lost by each text that was cut. A question that is read once per option has its largest loss."""
    cuts: dict[str, int] = {}
    for texts in context_texts([question], pipeline.config.context == "joint"):
        for text, tokens in zip(texts, pipeline.encoder.tokenize(texts).encodings or (), strict=False):
            if tokens.overflowing:
                for i, part in enumerate([text] if isinstance(text, str) else text):
                    starts = (
                        start for (start, _), j in zip(tokens.offsets, tokens.sequence_ids, strict=True) if j == i
                    )
                    cuts[part] = max(cuts.get(part, 0), next(starts, len(part)))
    return cuts
