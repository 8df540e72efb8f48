"""`egat-medqa ask` and `egat-medqa serve`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..config import DataSettings
from ..errors import InputError, printable
from . import startup

if TYPE_CHECKING:
    from ..ask import Answerer
    from ..questions import Question

_Run = Annotated[Path, typer.Argument(help="A finished run's folder.", metavar="RUN")]
_Backend = Annotated[str, typer.Option(help="Which kernels run the model.")]


def _load(run: Path, backend: str) -> "Answerer":
    with startup.loading():
        from ..ask import Answerer

        return Answerer(run, backend=backend)


def read_asked(path: Path, answer_base: int | None = None) -> "list[Question]":
    """The questions of a data set's file, or the one of an exam sheet."""
    from ..data.files import read_text
    from ..data.question_files import read_questions
    from ..explain.sheets import read_sheet

    if not path.is_file():
        raise InputError(f"{path} is not a file")
    if path.suffix.lower() != ".txt":
        return read_questions(path, need_answers=False, answer_base=answer_base)
    text = read_text(path)
    try:
        return [read_sheet(text)]
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _typed(text: str, options: list[str]) -> "Question":
    from ..explain.sheets import lists_options, read_sheet
    from ..questions import Question

    return read_sheet(text) if not options and lists_options(text) else Question.of(text, options)


def ask(
    run: _Run,
    question: Annotated[str | None, typer.Option("--question", "-q", help="The question's text.")] = None,
    option: Annotated[list[str] | None, typer.Option("--option", "-o", help="An option; give two or more.")] = None,
    file: Annotated[
        Path | None,
        typer.Option("--file", "-f", help="Questions in a data set's file, or one in a .txt file."),
    ] = None,
    answer_base: Annotated[
        int | None, typer.Option(min=0, max=1, help=DataSettings.model_fields["answer_base"].description)
    ] = None,
    paths: Annotated[int, typer.Option(min=1, max=1000, help="Paths to show for each option.")] = 3,
    without: Annotated[
        list[str] | None, typer.Option(help="Remove the entity or edge with this id (see --json); may be repeated.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one line of JSON for each question.")] = False,
    backend: _Backend = "fused",
) -> None:
    """Answer a question, with its linked entities and the strongest paths to each option."""
    if (file is None) == (question is None) or (file and option):
        raise InputError("give either --question with two or more of --option, or --file")
    questions = read_asked(file, answer_base) if file else [_typed(question or "", option or [])]
    with startup.answering():
        answerer = _load(run, backend)
        for i, asked in enumerate(questions):
            answer = answerer.explain(asked, without=without or (), paths=paths)
            print(answer.to_json() if as_json else "\n" * (i > 0) + str(answer), flush=True)


def serve(
    run: _Run,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8000,
    host: Annotated[
        str, typer.Option(help="The address to listen on. The page has no login: whoever reaches it can use it.")
    ] = "127.0.0.1",
    backend: _Backend = "fused",
) -> None:
    """Open a web page on which to ask questions and look into the answers."""
    answerer = _load(run, backend)
    from ..web.server import listen

    server, address = listen(answerer, host, port)
    print(printable(f"Serving {run} at {address} (Ctrl+C stops it)"), flush=True)
    server.run()
