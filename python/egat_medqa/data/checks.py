"""Tells the user, with counts, of faults in a data set that leave it usable."""

import logging
import re
from collections.abc import Mapping, Sequence
from itertools import combinations

from ..questions import Question

MIN_LINKED_SHARE = 0.1

log = logging.getLogger(__name__)


def _plain(text: str) -> str:
    """Without line breaks or a final full stop, and without case unless it may be a symbol, such as the genotype Aa."""
    text = " ".join(text.split()).removesuffix(".")
    return text.casefold() if re.search(r"[^\W\d_]{5}", text) else text


def report_repeated_options(name: str, questions: Sequence[Question]) -> None:
    found = [i for i, q in enumerate(questions, 1) if len(set(map(_plain, q.options))) < len(q.options)]
    if found:
        log.warning(
            f"{name}: {len(found):,} of {len(questions):,} questions repeat an option; the first is number {found[0]}."
        )


def report_unlinked_options(name: str, linked: int, options: int) -> None:
    if linked < MIN_LINKED_SHARE * options:
        log.warning(f"{name}: only {linked:,} of {options:,} options link to the graph, so it can hardly help there.")


def report_shared_questions(splits: Mapping[str, Sequence[Question]]) -> None:
    """Two questions are the same if their texts are, and either their options in any order or their right answers."""

    def keys(question: Question) -> set[tuple[str, ...]]:
        text, options = _plain(question.text), list(map(_plain, question.options))
        return {(text, *sorted(options))} | (set() if question.answer is None else {(text, options[question.answer])})

    keyed = {name: list(map(keys, questions)) for name, questions in splits.items()}
    for first, second in combinations(keyed, 2):
        seen = set().union(*keyed[first])
        if found := [i for i, own in enumerate(keyed[second], 1) if not seen.isdisjoint(own)]:
            log.warning(
                f"{second}: {len(found):,} of {len(keyed[second]):,} questions are also in {first}, which inflates "
                f"its accuracy; the first is number {found[0]}."
            )
