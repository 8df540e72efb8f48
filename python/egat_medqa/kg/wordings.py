"""English questions about a relation, made from its name and, for a few common names, their paraphrases."""

import random
import re
from collections.abc import Sequence
from typing import NamedTuple

_MODALS = ("may", "can", "might", "could")
_PREPOSITIONS = ("of", "for", "to", "in", "on", "at", "by", "with", "from", "as", "into")
_SYMMETRIC = re.compile(
    r"\bwith$|\b(also|related|similar|same|equivalent|synonym|antonym|distinct|resembl|interact|covar|associat"
    r"|sibling|spouse|married|adjacent|border|neighbo|friend)"
)

_PARAPHRASES = {
    "cause": (
        ["a cause", "an etiology", "leads to", "may lead to", "gives rise to", "explains"],
        ["a symptom", "an adverse outcome", "may be due to", "is seen in"],
    ),
    "treat": (
        ["a treatment", "a therapy", "a medicine", "helps with", "is used in the management of", "is meant to cure"],
        ["an indication", "responds to"],
    ),
    "contraindicate": (
        ["a contraindication", "makes it unsafe to use"],
        ["is unsafe for someone with", "must be withheld in"],
    ),
    "inhibit": (["an inhibitor"], []),
    "regulate": (["a regulator"], []),
    "risk factor": (
        ["increases the chance of", "puts one at risk for", "makes one prone to"],
        ["is more common in those with"],
    ),
    "subtype": (["a type", "a variant", "an example", "falls under"], ["is a more general term for"]),
}
"""For a verb or a noun: other words for its subject's side, and for its object's. A noun has its article."""

_ASKING_THE_SUBJECT = (
    "What {phrase} {known}?",
    "Which of the following {phrase} {known}?",
    "Which one {phrase} {known}?",
    "Name something that {phrase} {known}.",
    "Choose the option that {phrase} {known}.",
    "Of those listed, which most likely {phrase} {known}?",
    "Consider {known}. What {phrase} it?",
    "This case involves {known}. Which of the following {phrase} this?",
    "Regarding {known}, which item {phrase} it?",
)
_ASKING_THE_OBJECT = (
    "{known} {phrase} what?",
    "{known} {phrase} which of the following?",
    "{known} most likely {phrase} which one?",
    "Name something that {known} {phrase}.",
    "Choose the option that {known} {phrase}.",
    "What is it that {known} {phrase}?",
    "Consider {known}. It {phrase} what?",
    "This case involves {known}. This {phrase} which of the following?",
    "Regarding {known}, it {phrase} which item?",
)
_ASKING_FOR_A_NOUN = (
    "What is the {phrase} of {known}?",
    "Which {phrase} does {known} have?",
    "Name a possible {phrase} of {known}.",
    "This case involves {known}. Which of the following is the most likely {phrase}?",
)
_ASKING_WITH_AN_INFINITIVE = (
    "What does {known} {phrase}?",
    "Which of the following can {known} {phrase}?",
    "What might {known} {phrase}?",
    "This case involves {known}. What would this {phrase}?",
)
_DENIALS = ("{}, but not {}", "{} and not {}", "{} without {}", "{}, with no {}")


class Phrases(NamedTuple):
    """Ways to say that one entity, the subject, is related to another, the object."""

    verbs: list[str]
    """Each fits between the subject and the object: "may treat"."""
    nouns: list[str]
    """What the subject is of the object: "risk factor"."""
    infinitives: list[str]


def plain_words(relation: str) -> str:
    """`may_treat`, `mayTreat` and `MAY-TREAT` all give "may treat"."""
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", relation).strip().lower() or relation


def sounds_symmetric(relation: str) -> bool:
    """Whether a fact probably holds the other way round too, though the graph lists it once."""
    return bool(_SYMMETRIC.search(plain_words(relation)))


def phrases(relation: str) -> tuple[Phrases, Phrases]:
    """Those with a fact's head as their subject, and those with its tail. Every verb is inflected as a regular one."""
    text = plain_words(relation)
    first, *rest = words = text.split() or [text]
    forward, backward = Phrases([text], [], []), Phrases([], [], [])
    if first in _MODALS and len(rest) == 1:
        _add_verb(rest[0], forward, backward)
    elif first == "has" and rest:
        _add_noun(" ".join(rest).removeprefix("a "), backward, forward)
    elif match := re.fullmatch(r"(?:is )?(?:an? |the )?(.+?)(?<!ed) (?:of|for)", text):
        if not re.search(r"^\w+s (to|in)\b", text):
            _add_noun(match[1], forward, backward)
            _add_paraphrases(match[1], forward, backward)
    elif words[-1] in _PREPOSITIONS:
        if first.endswith("ed"):
            forward.verbs.extend(f"{verb} {text}" for verb in ("is", "may be"))
    elif not rest and re.search(r"[^siu]s$", text):
        _add_verb(re.sub(r"(?:(?<=ss)|(?<=[cs]h)|(?<=x))es$|s$", "", re.sub("ies$", "ys", text)), forward, backward)
    elif first not in (*_MODALS, *_PREPOSITIONS, "is", "see") and not any(word.endswith(("s", "ed")) for word in words):
        _add_noun(text, backward, forward)
    return forward, backward


def _add_verb(verb: str, active: Phrases, passive: Phrases) -> None:
    stem = re.sub(r"(?<=[^aeiou])y$", "ie", verb)
    present, participle = stem + ("es" if stem.endswith(("s", "ch", "sh", "x")) else "s"), stem.removesuffix("e") + "ed"
    active.verbs.extend([present, f"can {verb}", f"is known to {verb}"])
    passive.verbs.extend(f"{auxiliary} {participle} by" for auxiliary in ("is", "may be", "can be"))
    active.infinitives.append(verb)
    _add_paraphrases(verb, active, passive)


def _add_noun(noun: str, being: Phrases, having: Phrases) -> None:
    article = "an" if noun[0] in "aeiou" else "a"
    being.nouns.append(noun)
    being.verbs.extend([f"is {article} {noun} of", f"is {article} {noun} for"])
    having.verbs.extend([f"has as {article} {noun}", f"has the {noun}"])


def _add_paraphrases(word: str, subject: Phrases, object_: Phrases) -> None:
    for_subject, for_object = _PARAPHRASES.get(word, ([], []))
    for texts, own, other in ((for_subject, subject, object_), (for_object, object_, subject)):
        for text in texts:
            article, _, noun = text.partition(" ")
            if article in ("a", "an"):
                _add_noun(noun, own, other)
            else:
                own.verbs.append(text)


def listed(names: Sequence[str], denied: str | None, rng: random.Random) -> str:
    """Such as "fever, rash and cough, but not headache"."""
    text = " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
    return text if denied is None else rng.choice(_DENIALS).format(text, denied)


def described(own: Phrases, other: Phrases, known: str, rng: random.Random) -> str:
    """An entity that is not named: "something that may treat gout". The arguments are those of `question`."""
    verbs = [f"{verb} {known}" for verb in own.verbs] + [f"{known} {verb}" for verb in other.verbs]
    return f"something that {rng.choice(verbs)}"


def question(own: Phrases, other: Phrases, known: str, rng: random.Random) -> str:
    """Asks for the entity that is the subject of the `own` phrases, where `known` is that of the `other` ones."""
    choices: list[tuple[Sequence[str], str]] = [(_ASKING_THE_SUBJECT, verb) for verb in own.verbs]
    choices += [(_ASKING_THE_OBJECT, verb) for verb in other.verbs]
    choices += [(_ASKING_FOR_A_NOUN, noun) for noun in own.nouns]
    choices += [(_ASKING_WITH_AN_INFINITIVE, verb) for verb in other.infinitives]
    frames, words = rng.choice(choices)
    return rng.choice(frames).format(phrase=words, known=known)
