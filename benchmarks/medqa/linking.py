"""Coverage and precision of entity linking. `--show` prints the labelled sample.

linking_labels.json holds a model's verdict on 200 links, drawn at random from those that linker version 1 adds to the
test options. It is keyed by option and entity number: "same" if the entity is what the words name there, "class" if it
is a true class of that, and "wrong" otherwise. Those that today's linker still makes are counted.
"""

import json
import sys
from collections import Counter
from pathlib import Path

from egat_medqa.kg.linking import Entities, Linker
from egat_medqa.model.evaluation import accuracy, describe

from .data import real_inputs


class LinkerWithoutClasses(Linker):
    def _class_of(self, word: str) -> Entities:
        return ()


def main() -> None:
    inputs = real_inputs()
    linker, literal = Linker(inputs.graph), Linker(inputs.graph, literal=True)
    by_name = LinkerWithoutClasses(inputs.graph)
    options = {split: [o for q in questions for o in q.options] for split, questions in inputs.questions.items()}
    for split, texts in options.items():
        shares = [sum(bool(each.link(text)) for text in texts) / len(texts) for each in (literal, by_name, linker)]
        print("{}: {:.1%} of the options link literally, {:.1%} by name, {:.1%} with classes".format(split, *shares))

    added = [
        (index, mention)
        for index, text in enumerate(options["test"])
        for mention in linker.link(text)
        if mention.entity not in {found.entity for found in literal.link(text)}
    ]
    labels = json.loads(Path(__file__).with_name("linking_labels.json").read_text())
    verdict_of = {key: verdict for verdict, keys in labels.items() for key in keys.split()}
    verdicts = []
    for index, (start, end, entity, _) in added:
        key, text = f"{index}:{entity}", options["test"][index]
        if key not in verdict_of:
            continue
        verdicts.append(verdict_of.pop(key))
        if "--show" in sys.argv:
            marked = f"{text[:start]}[{text[start:end]}]{text[end:]}"
            print(key, verdicts[-1], repr(marked), "->", " | ".join(inputs.graph.names[entity][:4]))
    print(f"{len(added)} added links on test; the sample: {dict(Counter(verdicts))}")
    for right in ({"same", "class"}, {"same"}):
        print(" or ".join(sorted(right)), describe(*accuracy([{"correct": verdict in right} for verdict in verdicts])))


if __name__ == "__main__":
    main()
