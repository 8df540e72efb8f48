"""Does removing what the explanation puts first move the answer more than removing something else?

    python -m benchmarks.medqa.ask_faithfulness RUN

For each dev question, edges leave the subgraph of the option that the model chose: the top ones, and then random ones
of the same kind. A question counts where there is a choice. Attention has no sign, so changes count by their size.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import scipy.special
import scipy.stats
import typer

from egat_medqa.explain.attention import Trace
from egat_medqa.explain.editing import edge_ids, remove, with_subgraphs
from egat_medqa.explain.paths import inverse_leads, message_weights, walks
from egat_medqa.features.batching import Examples
from egat_medqa.kg.subgraphs import NodeType, Subgraph
from egat_medqa.model.evaluation import score_options
from egat_medqa.runs import Run

DRAWS = 5
MAX_PATHS = 200


def removals(
    subgraph: Subgraph, attention: np.ndarray, in_question: set[int], layers: int, rng: np.random.Generator
) -> Iterator[tuple[str, list[Sequence[int]]]]:
    """Per comparison: the top edges, followed by each random draw."""
    weights = message_weights(subgraph, attention)
    leading = np.where(inverse_leads(subgraph, weights), weights[:, 1], weights[:, 0])
    every = np.arange(len(leading))
    at_option = every[(subgraph.node_type[subgraph.edges[:, ::2]] == NodeType.ANSWER).any(1)]
    for name, pool, count in [
        ("Top edge | a random edge", every, 1),
        ("Top 3 edges | 3 random edges", every, 3),
        ("Top edge at the option's entities | a random one there", at_option, 1),
    ]:
        if len(pool) > count:
            top = pool[np.argsort(-leading[pool], kind="stable")[:count]]
            yield name, [top, *(rng.choice(pool, count, replace=False) for _ in range(DRAWS))]
    paths = [np.array(w.messages) // 2 for w in islice(walks(subgraph, weights, in_question, layers), MAX_PATHS)]
    if paths:
        others = (rng.choice(every, len(paths[0]), replace=False) for _ in range(DRAWS))
        yield "Strongest path | as many random edges", [paths[0], *others]
    if len(paths) > 1:
        yield "Strongest path | a random path", [paths[0], *(paths[i] for i in rng.choice(len(paths), DRAWS))]


def effects(run: Run, examples: Examples, rng: np.random.Generator) -> Iterator[tuple[str, np.ndarray]]:
    """Per question and comparison [1 + DRAWS, 2]: the change in the choice's probability, and whether it lost."""
    trace, first = Trace(run.model, examples), examples.first_option
    attention, before = trace.edge_attention(), np.split(trace.scores.cpu().numpy(), first[1:-1])
    chosen = [int(scores.argmax()) for scores in before]
    plans: dict[str, dict[int, list[Sequence[int]]]] = defaultdict(dict)
    for i, question in enumerate(examples.questions):
        row, in_question = first[i] + chosen[i], {m.entity for m in run.pipeline.linker.link(question.text)}
        for name, edges in removals(trace.subgraphs[row], attention[row], in_question, run.config.layers, rng):
            plans[name][i] = edges
    for name, plan in plans.items():
        results = defaultdict(list)
        for draw in range(1 + DRAWS):
            subgraphs = list(trace.subgraphs)
            for i, edges in plan.items():
                row = first[i] + chosen[i]
                subgraphs[row] = remove(subgraphs[row], set(np.array(edge_ids(subgraphs[row]))[edges[draw]]))
            after = np.split(score_options(run.model, with_subgraphs(examples, subgraphs)).cpu().numpy(), first[1:-1])
            for i in plan:
                change = scipy.special.softmax(after[i]) - scipy.special.softmax(before[i])
                results[i].append((change[chosen[i]], after[i].argmax() != chosen[i]))
        yield from ((name, np.array(rows)) for rows in results.values())


def main(folder: Path) -> None:
    run, rng = Run(folder), np.random.default_rng(0)
    if run.config.gnn != "egat":
        raise typer.BadParameter("the run's network must be EGAT")
    results = defaultdict(list)
    questions, size = run.questions("dev"), run.config.micro_batch_size
    for start in range(0, len(questions), size):
        for name, effect in effects(run, run.pipeline.examples(questions[start : start + size]), rng):
            results[name].append(effect)
    print("| Removed | Against | Questions | Change | Random | Difference (95% interval) | Answer changes | Random |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    for name, rows in sorted(results.items(), reverse=True):
        sizes = 100 * np.abs(rows)
        top, random = sizes[:, 0], sizes[:, 1:].mean(1)
        difference = top[:, 0] - random[:, 0]
        low, high = scipy.stats.bootstrap([difference], np.mean, method="percentile", rng=rng).confidence_interval
        print(
            f"| {name} | {len(rows):,} | {top[:, 0].mean():.2f} | {random[:, 0].mean():.2f} | "
            f"{difference.mean():+.2f} ({low:+.2f} to {high:+.2f}) | "
            f"{top[:, 1].mean():.1f}% | {random[:, 1].mean():.1f}% |"
        )


if __name__ == "__main__":
    typer.run(main)
