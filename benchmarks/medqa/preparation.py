"""Time and peak memory of linking and cutting subgraphs for every question, with the embeddings at hand.

python -m benchmarks.medqa.preparation SETTINGS [GRAPH_TIMES [QUESTION_TIMES [EVERY]]]

The graph grows by copies of itself whose entities have other names and a few edges to the original's; the questions
by repeats. EVERY takes each n-th question only.
"""

import json
import resource
import sys
import time

import numpy as np

from egat_medqa.features.batching import context_texts, pack
from egat_medqa.features.pipeline import Pipeline
from egat_medqa.kg.graph import KnowledgeGraph

from .data import real_config, real_inputs


def enlarged(graph: KnowledgeGraph, times: int) -> KnowledgeGraph:
    count = len(graph.names)
    names = [[f"{name} copy{copy}" if copy else name for name in own] for copy in range(times) for own in graph.names]
    parts = [graph.triples + np.array([copy * count, 0, copy * count]) for copy in range(times)]
    parts += [graph.triples[::100] + np.array([0, 0, copy * count]) for copy in range(1, times)]
    return KnowledgeGraph(names, graph.relations, np.unique(np.concatenate(parts), axis=0).astype(np.int32))


def main() -> None:
    config, inputs = real_config(**json.loads(sys.argv[1])), real_inputs()
    graph_times, question_times, every = (*map(int, sys.argv[2:]), 1, 1, 1)[:3]
    work = []
    for split, questions in inputs.questions.items():
        asked, options = (inputs.encoder.embed_cached(texts, split) for texts in context_texts(questions, joint=False))
        work += zip(questions, asked, options.reshape(len(questions), 4, -1), strict=True)
    work = work[::every] * question_times
    small = inputs.pipeline(config)
    vectors = np.tile(small.entity_vectors, (graph_times, 1)), small.relation_vectors
    graph = enlarged(inputs.graph, graph_times)

    start = time.perf_counter()
    pipeline = Pipeline(config, graph, inputs.encoder, None, vectors)
    packed = pack(subgraph for item in work for subgraph in pipeline.subgraphs(*item))
    seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    nodes = len(packed["entity"]) / (4 * len(work))
    print(f"{len(work):,} questions, {len(graph.names):,} entities, {nodes:.0f} nodes: {seconds:.1f} s, {peak:.2f} GiB")


if __name__ == "__main__":
    main()
