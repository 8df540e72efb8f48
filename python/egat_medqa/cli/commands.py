"""`egat-medqa`. Each command imports what it needs when it runs, so that `--help` does not wait for PyTorch."""

import io
import logging
import os
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from ..config import MEDQA, Config, DataSettings, ModelSettings, TrainingSettings
from ..errors import InputError, printable
from . import answering, startup
from .options import with_settings

if TYPE_CHECKING:
    from ..kg.graph import KnowledgeGraph

app = typer.Typer(
    help="Answer multiple-choice questions with a text encoder and a knowledge graph.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
log = logging.getLogger("egat_medqa")


@app.command()
@with_settings(DataSettings)
def prepare(settings: dict[str, Any]) -> None:
    """Download, link and embed data into the cache. Without --data or --kg, MedQA. Train does what is missing."""
    with startup.loading():
        from ..devices import device_for
        from ..storage import cache_root
        from ..train.inputs import load_inputs

    config = Config.of(**settings if "kg" in settings else {"data": MEDQA} | settings)
    inputs = load_inputs(config, device_for(config.backend), show_graph=_show_graph)
    for split, examples in inputs.pipeline(config).prepare(inputs.questions).items():
        linked, options = examples.linked_options(), examples.first_option[-1]
        nodes, edges = len(examples.subgraphs["entity"]), 2 * len(examples.subgraphs["edges"])
        print(
            f"{split}: {len(examples):,} questions; {linked / options:.1%} of the options link to the graph; "
            f"a subgraph has {nodes / options:.0f} nodes and {edges / options:.0f} edges"
        )
    print(printable(f"The cache is {cache_root()}; set EGAT_CACHE to move it."))


def _show_graph(graph: "KnowledgeGraph") -> None:
    print(f"Graph: {len(graph.names):,} entities, {len(graph.relations):,} relations, {len(graph.triples):,} triples")
    print(printable(f"Read {graph.read_from}. For example:"))
    for fact in graph.example_facts():
        print("  " + printable(" | ".join(fact)))


@app.command()
@with_settings(DataSettings, ModelSettings, TrainingSettings)
def train(
    settings: dict[str, Any],
    out: Annotated[Path | None, typer.Option(help="The run's folder.", show_default="runs/DATE-TIME")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on with the run in --out, with its settings.")] = False,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace the run in --out, once the new one is finished.")
    ] = False,
) -> None:
    """Train a model and score it. With --kg alone, on that graph's facts; with neither, on a small sample."""
    if resume and out is None:
        raise InputError("--resume needs --out")
    with startup.loading():
        from ..run_record import read_config
        from ..train import loop
        from ..train.run_folder import to_resume

    out = out or Path("runs", time.strftime("%Y%m%d-%H%M%S"))
    if resume and (earlier := to_resume(out, overwrite=overwrite)):
        config = read_config(earlier).replace(**settings)
    else:
        if resume:
            log.warning("%s holds no run yet, so one starts with the settings given here.", out)
        config = Config.of(**settings)
    metrics = loop.train(config, out, resume=resume, overwrite=overwrite)
    if metrics.get("stopped_early"):
        _report(f"Training stopped after epoch {len(metrics['train_loss'])}, as dev accuracy no longer rose.")
    _report(f"Epoch {metrics['best_epoch']} was best on dev, with {metrics['dev_accuracy']:.1%}.")
    _report(_test_result(metrics))
    _report(printable(f"The run is in {out}"))


def _test_result(metrics: dict[str, Any]) -> str:
    from ..model.evaluation import describe

    if metrics["test_accuracy"] is None:
        return "The test questions have no answers; the predictions for them are in the run's folder."
    result = describe(metrics["test_accuracy"], metrics["test_interval"])
    if metrics.get("graph_alone"):
        return (
            f"Test accuracy on questions made from the graph: {result}. It shows how well the model reads that graph."
        )
    return f"Test accuracy{' on the synthetic sample' if metrics['synthetic'] else ''}: {result}"


@app.command()
def evaluate(
    run: Annotated[Path, typer.Argument(help="A finished run's folder.", metavar="RUN")],
    split: Annotated[Literal["dev", "test"], typer.Option(help="Which questions to score.")] = "test",
    data: Annotated[
        Path | None, typer.Option(help="Other questions than the run's: a folder, or one file (answers optional).")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="Write each question's prediction to this new .jsonl file.")] = None,
    answer_base: Annotated[
        int | None, typer.Option(min=0, max=1, help=DataSettings.model_fields["answer_base"].description)
    ] = None,
    backend: Annotated[str, typer.Option(help="Which kernels run the model.")] = "fused",
) -> None:
    """Score a run's best epoch, with a 95% interval."""
    with startup.loading():
        from ..data.question_files import find_split, json_lines, read_questions
        from ..model.evaluation import accuracy, describe
        from ..runs import Run
        from ..storage import write_text

    if out and (out.exists() or not out.parent.is_dir()):
        raise InputError(f"--out {out} must be a new file in an existing folder")
    opened = Run(run, backend=backend)
    if data is None:
        questions = opened.questions(split)
    else:
        file = find_split(data, split) if data.is_dir() else data
        questions = read_questions(file, need_answers=out is None, answer_base=answer_base)
    known = sum(question.answer is not None for question in questions)
    if not known and out is None:
        raise InputError(f"the {split} questions have no answers to score; write their predictions with --out")
    records = opened.predict(questions, data.name if data and data.is_file() else split)
    if out:
        write_text(out, json_lines(records))
    if known:
        print(f"Accuracy on {known:,} questions: {describe(*accuracy(records))}")


@app.command()
def compare(
    runs: Annotated[
        list[Path],
        typer.Argument(help="Each a run, a folder of seeds' runs or a file of predictions.", metavar="RUN RUN..."),
    ],
    split: Annotated[Literal["dev", "test"], typer.Option(help="Which of the runs' questions to compare on.")] = "test",
) -> None:
    """Give each run's accuracy minus the first's, paired by question, with a 95% interval."""
    from ..train import comparison

    print(comparison.compare(runs, split))


@app.command()
@with_settings(DataSettings, ModelSettings, TrainingSettings, without=("seed",))
def ablate(
    settings: dict[str, Any],
    out: Annotated[Path, typer.Option(help="The folder of the runs, the table and the plots.")] = Path("runs/ablation"),
    grid: Annotated[
        Literal["thesis", "models"], typer.Option(help="The thesis's section 3.5.1, or every --gnn.")
    ] = "thesis",
    seeds: Annotated[int, typer.Option(min=1, help="Runs of each variant, with seeds 0, 1, ...")] = 3,
    only: Annotated[list[str] | None, typer.Option(help="Run just this variant; may be repeated.")] = None,
) -> None:
    """Train a grid of variants over seeds. The same command again goes on where it stopped."""
    with startup.loading():
        from ..train import ablation

    variants = ablation.GRIDS[grid]
    if unknown := set(only or ()) - variants.keys():
        raise InputError(f"--only {min(unknown)}: the variants are {', '.join(variants)}")
    chosen = {name: variants[name] for name in only or variants}
    fixed = sorted(settings.keys() & {name for change in chosen.values() for name in change})
    if fixed:
        log.info("The grid sets these itself: %s.", ", ".join(fixed))
    _report(ablation.ablate(Config.of(**ablation.inherited(out) | settings), chosen, range(seeds), out))


app.command()(answering.ask)
app.command()(answering.serve)


def _report(text: str) -> None:
    """Print once, however many processes train."""
    if os.environ.get("RANK", "0") == "0":
        print(text)


class _OneLine(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(record.getMessage())


def script() -> None:
    """`main`, in a process of its own."""
    startup.own_process()
    main()


def main(arguments: Sequence[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    handler = logging.StreamHandler()
    handler.setFormatter(_OneLine())
    log.handlers, log.propagate = [handler], False
    log.setLevel(logging.INFO)
    try:
        app(arguments, prog_name="egat-medqa")
    except (InputError, OSError) as error:
        sys.exit(f"error: {printable(str(error))}")
