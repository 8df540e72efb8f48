"""The time that a loaded server takes over a question that it has not seen, and over the clicks that follow.

python -m benchmarks.medqa.ask_latency RUN
"""

import json
import threading
import time
import urllib.request
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
import typer

from egat_medqa.ask import Answerer
from egat_medqa.web.server import listen


def serve(answerer: Answerer) -> str:
    """The address of a server that runs until this process ends."""
    server, address = listen(answerer, "127.0.0.1", 0)
    threading.Thread(target=server.run, daemon=True).start()
    return address


def main(folder: Path, questions: int = 200) -> None:
    answerer = Answerer(folder)
    address = serve(answerer)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    times, nodes = defaultdict(list), []

    def timed(name: str, route: str, body: dict[str, Any]) -> Any:
        headers, start = {"Content-Type": "application/json"}, time.perf_counter()
        with opener.open(urllib.request.Request(f"{address}/api/{route}", json.dumps(body).encode(), headers)) as reply:
            content = reply.read()
        times[name].append(1000 * (time.perf_counter() - start))
        return json.loads(content)

    # The server has answered the first one while it started.
    for question in answerer.run.questions("dev")[1:][:questions]:
        asked = question.to_json()
        options = timed("Answer with its explanation", "ask", asked)["options"]
        nodes += [len(option["nodes"]) for option in options]
        largest = max(options, key=lambda option: len(option["edges"]))
        for edge in largest["edges"][-1:]:
            timed("Click on an edge", "neighbours", asked | {"option": largest["label"], "edge": edge["id"]})
            timed("Remove an edge", "ask", asked | {"without": [edge["id"]]})
    print(f"{torch.get_num_threads()} threads; a subgraph has {np.mean(nodes):.0f} nodes, and at most {max(nodes)}")
    print("| Request | Median | 95th percentile | Slowest |\n|---|--:|--:|--:|")
    for name, values in times.items():
        print(f"| {name} | " + " | ".join(f"{value:.0f} ms" for value in np.percentile(values, [50, 95, 100])) + " |")


if __name__ == "__main__":
    typer.run(main)
