"""Tells which of an English text's mentions it denies, as in "no fever or chills".

A cue denies the mention after it and the rest of that list. In doubt, a mention counts as affirmed.
"""

import re
from collections.abc import Sequence

_MENTION = "\0"
"""Stands for a whole mention, so that the "without" of "migraine without aura" is no cue."""
_TOKEN = re.compile(r"n['’]t\b|[^\W_]+?(?=n['’]t\b)|[^\W_]+|\0|[,;:!?()]|\.(?!\d)")
_END_OF_AN_ITEM = re.compile(r"\n(?![ \t]*[a-z])")
"""A line break that does not merely wrap a sentence."""

_VERBAL_CUES = frozenset({"not", "n't", "never"})
"""These deny a verb, and so reach a mention only through `_HAVING`: "not relieved by aspirin" denies no aspirin."""
_DENYING = frozenset({"deny", "denies", "denied", "denying"})
_CUES = _VERBAL_CUES | _DENYING | {"no", "without", "neither", "nor"}
_TWO_WORD_CUES = frozenset({("negative", "for"), ("absence", "of"), ("free", "of")})


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_HAVING = _words(
    "have has had having been take takes taken taking took use uses used using drink drinks receive received show "
    "shows shown reveal reveals report reports reported experience experienced experiencing notice noticed noted "
    "feel felt complain complained accompanied associated currently recently any a an history evidence signs of by with"
)
"""Words that may stand between a verbal cue and what it denies."""
_ENDS_SCOPE = _words(
    ". ; : ! ? ( ) but however although though except apart aside besides than yet which who whose that because "
    "since until when while after before despite during following for from to in on at by with due as if "
    "he she it they his her their there the is are was were has have had shows show reveals presents reports "
    "change changes improvement relief response effect only"
)
_MAX_WORDS_BETWEEN = 4

_DENIED_AFTERWARDS = re.compile(
    r"(?: test(?:s|ing)?)?(?::| is| are| was| were| has been| have been) "
    r"(?:absent|negative(?! for)|denied|ruled out|excluded|not (?:present|seen|found|noted|detected))\b",
    re.IGNORECASE,
)
_ANY_CUE = re.compile(
    r"\b(?:no|not|never|without|neither|nor|den(?:y|ies|ied|ying)|negative|absen(?:t|ce)|free|ruled|excluded)\b|n['’]t",
    re.IGNORECASE,
)


def denied_spans(text: str, spans: Sequence[tuple[int, int]]) -> set[tuple[int, int]]:
    """Those of the mentions' `spans` that `text` denies. The spans are in order and do not overlap."""
    if not spans or not _ANY_CUE.search(text):
        return set()
    text = _END_OF_AN_ITEM.sub(";", text)
    edges = [0, *(position for span in spans for position in span), len(text)]
    between = (text[start:end].replace(_MENTION, " ") for start, end in zip(edges[::2], edges[1::2], strict=True))
    tokens = [token.casefold().replace("’", "'") for token in _TOKEN.findall(_MENTION.join(between))]
    in_scope = {position for cue in range(len(tokens)) for position in _scope(tokens, cue)}
    positions = (position for position, token in enumerate(tokens) if token == _MENTION)
    return {
        span
        for span, position in zip(spans, positions, strict=True)
        if position in in_scope or _DENIED_AFTERWARDS.match(text, span[1])
    }


def _scope(tokens: list[str], cue: int) -> list[int]:
    """The positions of the mentions that the token at `cue` denies."""
    if tokens[cue] not in _CUES and tuple(tokens[max(cue - 1, 0) : cue + 1]) not in _TWO_WORD_CUES:
        return []
    start = cue + 1
    if tokens[cue] in _VERBAL_CUES | _DENYING:
        while start < len(tokens) and tokens[start] in _HAVING:
            start += 1
        if tokens[cue] in _VERBAL_CUES and start == cue + 1 and tokens[start : start + 1] != [_MENTION]:
            return []
    # "No rash and mild edema" affirms the edema, but "and" may close a longer list, or one after "denies".
    and_continues = tokens[cue] in _DENYING
    denied: list[int] = []
    words_between = 0
    for position in range(start, len(tokens)):
        token = tokens[position]
        if token == _MENTION:
            denied.append(position)
        elif token == "before" and tokens[cue] == "never":
            return []  # "never had such pain before" affirms the pain
        elif token in _ENDS_SCOPE or (token == "and" and not and_continues) or (token == "," and position == start):
            break
        elif token == "," and tokens[position + 1 : position + 2] != ["and"]:
            and_continues = True
        words_between = 0 if token in (_MENTION, ",", "or") else words_between + 1
        if words_between > _MAX_WORDS_BETWEEN:
            break
    return denied
