"""Version 1 of the linking rules. A run that was trained with it keeps it, so that its answers stay as recorded."""

from .linking import Entities, Key, Linker, Named, is_abbreviation
from .terms import EVERYDAY_WORDS
from .words import CLAUSE_BREAK, WORD, Gap, Word


class FirstLinker(Linker):
    """A name has one entity, a line break ends a clause, and a graph mostly in capitals has no abbreviations."""

    _everyday = EVERYDAY_WORDS

    def _divide_names(self, named: Named) -> tuple[Named, Named]:
        if 2 * sum(name.isupper() for name, _ in named) > len(named):
            return [], named
        return [p for p in named if is_abbreviation(p[0])], [p for p in named if not is_abbreviation(p[0])]

    def _add(self, table: dict[Key, Entities], key: Key, entity: int) -> None:
        table.setdefault(key, (entity,))

    def _homonyms(self, name: str, entity: int) -> Entities:
        return (entity,)

    def _split(self, text: str) -> list[Word]:
        words: list[Word] = []
        for match in WORD.finditer(text):
            broken = words and CLAUSE_BREAK.search(text, words[-1].end, match.start())
            words.append(Word(*match.span(), match[1], Gap.CLAUSE if broken else Gap.SPACE))
        return words

    def _stands_whole(self, text: str, start: int, end: int, gap: Gap, key: Key) -> bool:
        return True
