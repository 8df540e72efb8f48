"""What the GPU check leaves behind: results.md, an archive of the logs, and a summary for the terminal."""

import io
import re
import tarfile
from pathlib import Path

from .failures import failures, without_failures
from .gpu_stages import HEADLINE, Stage

TRACEBACKS = 20  # One fault on a card fails every later test of its process, and the first ones tell why.
LOG_CHARACTERS = 500_000
SUMMARY_CHARACTERS = 11_000


def _ends(text: str, characters: int) -> str:
    """The text, without its middle if it is too long."""
    if len(text) <= characters:
        return text
    return f"{text[: characters // 2]}\n[...]\n{text[-characters // 2 :]}"


def _fenced(text: str) -> str:
    return f"````\n{text}\n````"


def _compact(table: str) -> str:
    rows = [line for line in table.splitlines() if line.strip("|-: ")]
    return "\n".join(re.sub(r" ?\| ?", "|", row).strip("|") for row in rows)


class Report:
    """The outcomes of the stages, with what they have written to the folder ``logs`` so far."""

    def __init__(self, title: str, logs: Path, out: Path) -> None:
        self.title, self.logs, self.out = title, logs, out
        self.stages: dict[str, Stage] = {}
        self.outcomes: dict[str, str] = {}
        self.announced: dict[str, int] = {}

    def _read(self, name: str) -> str:
        path = self.logs / name
        return path.read_text(encoding="utf-8", errors="replace") if path.exists() else ""

    def _failures(self, name: str) -> list[tuple[str, str]]:
        return failures(self._read(f"{name}.log"))

    def _table(self, name: str) -> str:
        return self._read(f"{name}.log" if self.stages[name].prints_tables else f"{name}.md").strip()

    def _outcome_list(self) -> str:
        return "\n".join(f"- {name}: {outcome}" for name, outcome in self.outcomes.items())

    def begin(self, stage: Stage) -> None:
        self.stages[stage.name], self.outcomes[stage.name] = stage, "unfinished"

    def end(self, stage: Stage, outcome: str) -> None:
        self.stages[stage.name], self.outcomes[stage.name] = stage, outcome
        self.update()
        print(f"{stage.name}: {outcome}", flush=True)
        if table := self._table(stage.name):
            print(f"\n{table}\n", flush=True)

    def acceptable(self, stage: Stage) -> bool:
        outcome = self.outcomes[stage.name]
        if stage.must_finish:
            return outcome.startswith("passed")
        return not outcome.startswith("FAILED") and not self._failures(stage.name)

    def update(self) -> None:
        """Rewrites both files, then prints a line for each new failure."""
        found = {name: self._failures(name) for name in self.stages}
        # Each file is written in one call from memory: a temporary one would be left behind by a kill.
        (self.out / "results.md").write_text(self.markdown(), encoding="utf-8")
        (self.out / "logs.tar.gz").write_bytes(self.archive())
        for name, failed in found.items():
            for title, _ in failed[self.announced.get(name, 0) :]:
                print(f"{name}: FAILED {title:.300}", flush=True)
            self.announced[name] = len(failed)

    def archive(self) -> bytes:
        buffer = io.BytesIO()
        with tarfile.open(fileobj=buffer, mode="w:gz", compresslevel=1) as archive:
            for path in sorted(self.logs.iterdir()):
                content = _ends(self._read(path.name), LOG_CHARACTERS).encode()
                member = archive.gettarinfo(path, f"logs/{path.name}")
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
        return buffer.getvalue()

    def markdown(self) -> str:
        parts = [f"# {self.title}", self._outcome_list()]
        for name, stage in self.stages.items():
            if not (log := self._read(f"{name}.log")):
                continue
            parts += [f"## {name}", self._table(name)]
            found = failures(log)
            for title, traceback in found[:TRACEBACKS]:
                parts += [f"### FAILED {title:.300}", _fenced(_ends(traceback, 6000))]
            parts.append("\n".join(f"- FAILED {title:.300}" for title, _ in found[TRACEBACKS:]))
            if not stage.prints_tables:
                lines = [line for line in without_failures(log).splitlines() if line.strip() and line[0] != "|"]
                shown = lines[-12:] if self.outcomes[name].startswith("passed") else lines
                parts.append(_fenced(_ends("\n".join(shown), 8000)))
        return "\n\n".join(filter(None, parts)) + "\n"

    def summary(self) -> str:
        """The tables, failures and outcomes in one screenful or two, with the headline last."""
        failed = [
            f"{name}: {len(found)} failed, first {found[0][0]:.200}"
            for name in self.stages
            if (found := self._failures(name))
        ]
        tables = {name: f"## {name}\n{_compact(table)}" for name in self.stages if (table := self._table(name))}
        last = "\n\n".join(filter(None, ["\n".join(failed), self._outcome_list(), tables.pop(HEADLINE, "")]))
        room = max(SUMMARY_CHARACTERS - len(last) - len(self.title), 0)
        for count, name in enumerate(sorted(tables, key=lambda name: len(tables[name]))):
            if len(tables[name]) > (share := room // (len(tables) - count)):
                tables[name] = tables[name][:share].rpartition("\n")[0] + "\n[The rest is in results.md.]"
            room = max(room - len(tables[name]), 0)
        return "\n\n".join([f"# {self.title}", *tables.values(), last])
