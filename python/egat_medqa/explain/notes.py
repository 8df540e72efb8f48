"""What a reader must be told about an explanation."""

from collections.abc import Iterator, Sequence

from ..features.pipeline import Pipeline
from .results import Option, Passage

DISCLAIMER = "This is a research model, not medical advice."


def notes(pipeline: Pipeline, question: Passage, options: Sequence[Option]) -> Iterator[str]:
    config, limit = pipeline.config, pipeline.encoder.max_tokens
    if config.gnn == "none":
        yield "This run reads the text alone (--gnn none), so the graph had no part in this answer."
    elif not any(passage.links for passage in (question, *options)):
        yield "No words were linked to an entity, so the graph had no part in this answer."
    elif config.gnn != "egat":
        yield (
            f"This run uses --gnn {config.gnn}, and attention is shown for EGAT only. Paths are ranked by the graph's "
            "shape, which does not tell what the model used. Removing an edge or an entity does."
        )
    elif config.lift_edges:
        yield "This run lifts edges. The lifted nodes take part of each node's attention, and are not drawn."
    for name, passage in [("the question", question), *((f"option {o.label}", o) for o in options)]:
        if passage.cut:
            yield (
                f"The encoder reads {limit:,} tokens at most, so the first {passage.cut:,} of the "
                f"{len(passage.text):,} characters of {name} were cut. Entities were linked in all of it."
            )
    if not pipeline.encoder.tokenizer.is_fast:
        yield f"A text of over {limit:,} tokens loses its beginning, and this encoder's tokenizer cannot say where."
