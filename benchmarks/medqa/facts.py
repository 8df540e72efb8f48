"""Accuracy on questions about single facts of the medical graph, in wordings that training never saw.

python -m benchmarks.medqa.facts FOLDER [--held-out] [--split dev] [--seeds N] [--only VARIANT]

The models are trained on MedQA into FOLDER, as `ablate` would, unless they are there already. With --held-out, a
twentieth of the triples is taken out of the graph before training, and the questions are on those.
"""

import argparse
import csv
from pathlib import Path

import numpy as np

from egat_medqa.config import FACT_QUESTIONS
from egat_medqa.data.graph_files import find_graph_files, read_graph
from egat_medqa.kg.graph import KnowledgeGraph
from egat_medqa.runs import Run
from egat_medqa.train.loop import train

from .data import real_config
from .fact_questions import KINDS, Facts

QUESTIONS = 2_000
VARIANTS = {
    "egat": {},
    "gat": {"gnn": "gat"},
    "none-with-facts": {"gnn": "none", "fact_questions": FACT_QUESTIONS},
    "egat-without-facts": {"fact_questions": 0},
}


def hold_out(graph: KnowledgeGraph, folder: Path) -> np.ndarray:
    """Write the graph to `folder` without some triples, and return those. None of them remains the other way round."""
    is_held_out = np.random.RandomState(0).random_sample(len(graph.triples)) < 0.05
    reverses = set(map(tuple, graph.triples[is_held_out, ::-1].tolist()))
    kept = [triple for triple in graph.triples[~is_held_out].tolist() if tuple(triple) not in reverses]
    tables = {
        "triples.csv": [("head", "relation", "tail"), *((f"E{h}", graph.relations[r], f"E{t}") for h, r, t in kept)],
        "names.csv": [("id", "name"), *((f"E{i}", name) for i, names in enumerate(graph.names) for name in names)],
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, rows in tables.items():
        with (folder / name).open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(rows)
    return graph.triples[is_held_out]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--held-out", action="store_true")
    parser.add_argument("--split", choices=("dev", "test"), default="test", help="which wordings to ask in")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--only", action="append", choices=VARIANTS)
    options, config = parser.parse_args(), real_config()
    graph, triples, kinds = read_graph(*find_graph_files(Path(str(config.kg)))), None, list(KINDS)
    if options.held_out:
        triples, kinds = hold_out(graph, options.folder / "graph"), ["plain"]
        config = config.replace(kg=str(options.folder / "graph"))
    facts = Facts(graph)
    asked = {kind: facts.questions(options.split, kind, QUESTIONS, triples) for kind in kinds}
    print("; ".join(f"{kind}, {len(questions):,} questions: {KINDS[kind]}" for kind, questions in asked.items()))
    for variant in options.only or VARIANTS:
        accuracies = {kind: [] for kind in asked}
        for seed in range(options.seeds):
            folder = options.folder / variant / f"seed-{seed}"
            train(config.replace(seed=seed, **VARIANTS[variant]), folder, resume=True)
            run = Run(folder)
            for kind, questions in asked.items():
                accuracies[kind].append(100 * np.mean([record["correct"] for record in run.predict(questions, kind)]))
        for kind, values in accuracies.items():
            print(f"{variant}, {kind}: {np.mean(values):.1f}%, by seed {np.round(values, 1)}", flush=True)


if __name__ == "__main__":
    main()
