"""Time and peak memory of `egat-medqa prepare` on MedQA and a graph of Hetionet's size, with the embeddings at hand.

python -m benchmarks.medqa.large_graph

The entities are Hetionet's own. The edges are generated, as many of each kind as Hetionet has, from the entities that
have such edges in its published sample. A first command fills the cache with the embeddings. The timed one gets a cache
that holds nothing else.
"""

import gzip
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np

from egat_medqa.storage import cache_root

from .data import real_config

EDGE_COUNTS = {
    **{"AdG": 102_240, "AeG": 526_407, "AuG": 97_848, "CbG": 11_571, "CcSE": 138_944, "CdG": 21_102},
    **{"CpD": 390, "CrC": 6_486, "CtD": 755, "CuG": 18_756, "DaG": 12_623, "DdG": 7_623},
    **{"DlA": 3_602, "DpS": 3_357, "DrD": 543, "DuG": 7_731, "GcG": 61_690, "GiG": 147_164},
    **{"GpBP": 559_504, "GpCC": 73_566, "GpMF": 97_222, "GpPW": 84_372, "Gr>G": 265_672, "PCiC": 1_029},
}


def write_edges(path: Path, nodes: Path, sample: Path) -> None:
    """An entity that is common in the sample is as common here, so the graph has Hetionet's hubs."""
    of_kind, sampled = defaultdict(list), defaultdict(list)
    for line in nodes.read_text().splitlines()[1:]:
        entity, _, kind = line.split("\t")
        of_kind[kind].append(entity)
    with gzip.open(sample, "rt") as lines:
        for source, metaedge, target in (line.rstrip("\n").split("\t") for line in lines):
            sampled[metaedge].append((source, target))
    generator = np.random.default_rng(0)
    with gzip.open(path, "wt", compresslevel=1) as out:
        out.write("source\tmetaedge\ttarget\n")
        for metaedge, count in EDGE_COUNTS.items():
            sources, targets = zip(*sampled[metaedge], strict=True)
            targets += tuple(of_kind[targets[0].partition("::")[0]])
            edges: dict[str, None] = {}
            while missing := count - len(edges):
                drawn = generator.integers([len(sources), len(targets)], size=(missing, 2)).tolist()
                edges |= dict.fromkeys(f"{sources[i]}\t{metaedge}\t{targets[j]}\n" for i, j in drawn)
            out.writelines(edges)


def prepare(edges: Path, nodes: Path, cache: Path) -> tuple[float, float]:
    """The whole command's seconds and peak gigabytes."""
    options = ["--data", real_config().data, "--kg", edges, "--kg-names", nodes]
    environment = os.environ | {"EGAT_CACHE": str(cache)}
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, "-m", "egat_medqa", "prepare", *options], env=environment) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("prepare failed; its message is above")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9


def main() -> None:
    published = Path(real_config().data).with_name("published")
    nodes, sample = published / "hetionet-v1.0-nodes.tsv", published / "edges-5k.sif.gz"
    with tempfile.TemporaryDirectory() as scratch:
        edges, cache = Path(scratch, "edges.sif.gz"), Path(scratch, "cache")
        write_edges(edges, nodes, sample)
        prepare(edges, nodes, cache_root())
        cache.mkdir()
        for kind in cache_root().glob("embeddings-*"):
            (cache / kind.name).symlink_to(kind.resolve())
        seconds, gigabytes = prepare(edges, nodes, cache)
    print(f"{sum(EDGE_COUNTS.values()):,} edges: {seconds:.1f} s, {gigabytes:.2f} GB")


if __name__ == "__main__":
    main()
