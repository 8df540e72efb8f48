"""How much the graph says about the answer, with no model: coverage, and the accuracy of counting connections."""

import numpy as np

from egat_medqa.kg.subgraphs import NodeType
from egat_medqa.model.evaluation import accuracy, describe

from .data import real_config, real_inputs


def main() -> None:
    inputs = real_inputs()
    pipeline = inputs.pipeline(real_config(subgraph="paths", max_nodes=10_000))
    for split in ("train", "dev"):
        examples = pipeline.examples(inputs.questions[split], split)
        batch = examples.batch(np.arange(len(examples)))
        kind, option = batch.node_type.numpy(), batch.node_option.numpy()
        source, target = batch.edge_index.numpy()
        direct = (kind[source] == NodeType.QUESTION) & (kind[target] == NodeType.ANSWER)
        counted = {
            "linked": option[kind == NodeType.ANSWER],
            "direct edges": option[source[direct]],
            "shared neighbours": option[kind == NodeType.OTHER],
        }
        counts = {name: np.bincount(rows, minlength=4 * len(examples)).reshape(-1, 4) for name, rows in counted.items()}
        linked = counts.pop("linked") > 0
        print(f"{split}: all options link in {linked.all(1).mean():.1%}, none in {1 - linked.any(1).mean():.1%}")
        for name, count in counts.items():
            decided = (count == count.max(1, keepdims=True)).sum(1) == 1
            right = count.argmax(1) == [question.answer for question in examples.questions]
            result = describe(*accuracy([{"correct": bool(mark)} for mark in right[decided]]))
            print(f"  one option has the most {name} in {decided.mean():.1%}, and is right in {result}")


if __name__ == "__main__":
    main()
