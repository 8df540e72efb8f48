"""An answer, as JSON and as lines of text."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from ..errors import printable
from .notes import DISCLAIMER
from .results import Option, Passage, to_json

_NEGATED = " (negated)"


@dataclass(frozen=True)
class Answer:
    question: Passage
    options: list[Option]
    """In the order of their labels."""
    prediction: str
    answer: str | None
    """The right option's label, if it was given."""
    removed: dict[str, str]
    """What was taken out of the subgraphs: its description by its id."""
    notes: list[str]
    """What a reader must know to take this explanation rightly."""
    id: str | int | None
    """What the question's file calls it, if anything."""

    @property
    def probabilities(self) -> dict[str, float]:
        return {option.label: option.probability for option in self.options}

    def to_json(self) -> str:
        return to_json(self)

    def __str__(self) -> str:
        """Safe to print: control characters in texts and names are spelled out."""
        return "\n".join(_lines(self))


def _lines(answer: Answer) -> Iterator[str]:
    yield f"Question: {_text(answer.question)}"
    yield f"  linked: {_links(answer.question)}"
    for description in answer.removed.values():
        yield f"  removed: {printable(description)}"
    for option in sorted(answer.options, key=lambda option: -option.probability):
        yield ""
        yield from _option(answer, option)
    yield ""
    yield from (f"Note: {printable(note)}" for note in answer.notes)
    yield DISCLAIMER


def _option(answer: Answer, option: Option) -> Iterator[str]:
    marks = {
        "chosen": option.label == answer.prediction,
        "right answer": option.label == answer.answer,
        f"was {option.probability_before:.1%}": bool(answer.removed),
    }
    remarks = "".join(f"  [{mark}]" for mark, applies in marks.items() if applies)
    yield f"{option.probability:6.1%}  {printable(option.label)}. {_text(option)}{remarks}"
    yield f"        linked: {_links(option)}"
    negated = {node.name for node in option.nodes if node.negated}
    for path in option.paths:
        named = replace(path, names=[name + _NEGATED * (name in negated) for name in path.names])
        yield f"        {path.strength:.3f}  {printable(str(named))}"
    if option.links and option.nodes and not option.paths:
        yield "        no path from the question"


def _text(passage: Passage) -> str:
    text, cut = passage.text, passage.cut
    return printable(f"[cut: {text[:cut].rstrip()}] {text[cut:]}" if cut else text)


def _links(passage: Passage) -> str:
    found: dict[tuple[str, bool], str] = {}
    for link in passage.links:
        words = passage.text[link.start : link.end]
        name = link.name if words.casefold() == link.name.casefold() else f'{link.name} ("{words}")'
        found.setdefault((link.id, link.negated), name + _NEGATED * link.negated)
    return printable("; ".join(found.values())) or "nothing"
