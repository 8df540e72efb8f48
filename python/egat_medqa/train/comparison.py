"""Paired differences in accuracy between models that answered the same questions."""

import json
from collections.abc import Sequence
from pathlib import Path
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from ..errors import InputError, printable
from ..run_record import PREDICTIONS, RECORD


class Marks(NamedTuple):
    """How a model did on each question whose answer is known."""

    questions: list[tuple[str, str, list[str]]]
    """The text, the right label and all labels."""
    correct: np.ndarray
    """[runs, questions]"""


class Difference(NamedTuple):
    """In accuracy, with its 95% interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return "{:+.1f} ({:+.1f} to {:+.1f})".format(*(100 * number for number in self))


def paired_difference(model: Marks, baseline: Marks) -> Difference:
    """The interval is Agresti and Min's, over questions. Several runs of a model count by their mean on each."""
    differences = model.correct.mean(0) - baseline.correct.mean(0)
    # Half a question is added for each of the four outcomes, so that few disagreements still give a wide interval.
    count = len(differences) + 2
    centre = differences.sum() / count
    variance = (np.square(differences).sum() + 1) / count - centre**2
    margin = NormalDist().inv_cdf(0.975) * (variance / count) ** 0.5
    return Difference(float(differences.mean()), max(float(centre - margin), -1), min(float(centre + margin), 1))


def read_marks(files: Sequence[Path]) -> Marks:
    """From files of predictions for the same questions."""
    runs = list(map(_read_predictions, files))
    _check_same_questions(runs, files)
    return Marks(runs[0].questions, np.concatenate([run.correct for run in runs]))


def _read_predictions(file: Path) -> Marks:
    try:
        records = [json.loads(line) for line in file.read_bytes().splitlines()]
        known = [record for record in records if record["correct"] is not None]
        questions = [(record["question"], record["answer"], list(record["probabilities"])) for record in known]
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise InputError(f"{file} is damaged, or is no file of predictions") from error
    if not known:
        raise InputError(f"the questions in {file} have no answers; compare runs on dev with --split dev")
    return Marks(questions, np.array([[record["correct"] is True for record in known]]))


def _check_same_questions(marks: Sequence[Marks], sources: Sequence[Path]) -> None:
    for other, source in zip(marks, sources, strict=True):
        if other.questions != marks[0].questions:
            raise InputError(
                f"{source} and {sources[0]} did not answer the same questions in the same order; "
                "score both on one file with evaluate --data FILE --out PREDICTIONS, and compare those"
            )


def _prediction_files(source: Path, split: str) -> list[Path]:
    if source.is_file():
        return [source]
    runs = [source] if (source / RECORD).exists() else sorted(path.parent for path in source.glob(f"*/{RECORD}"))
    if not runs:
        raise InputError(f"{source} is neither a run, a folder of runs nor a file of predictions")
    files = [run / PREDICTIONS.format(split) for run in runs]
    if missing := [file.parent for file in files if not file.exists()]:
        raise InputError(f"{missing[0]} has not finished training; go on with: train --resume --out {missing[0]}")
    return files


def compare(sources: Sequence[Path], split: str) -> str:
    """A table of each source against the first. A source is a run, a folder of runs or a file of predictions."""
    if len(sources) < 2:
        raise InputError("compare needs two or more runs; the first is the baseline")
    marks = [read_marks(_prediction_files(source, split)) for source in sources]
    _check_same_questions(marks, sources)
    lines = ["| Model | Runs | Accuracy (%) | Difference in points (95% interval) |", "|---|---|---|---|"]
    for source, model in zip(sources, marks, strict=True):
        difference = "baseline" if model is marks[0] else paired_difference(model, marks[0])
        accuracy = 100 * model.correct.mean()
        lines.append(f"| {printable(str(source))} | {len(model.correct)} | {accuracy:.1f} | {difference} |")
    note = f"Paired over {len(marks[0].questions):,} questions. An interval that holds 0 shows no clear difference."
    return "\n".join([*lines, "", note])
