"""Dev accuracy of some settings. The test questions are never scored here.

python -m benchmarks.medqa.tune SEEDS '{"gnn": "none"}' '{"lr": 0.0003}' ...
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from accelerate import Accelerator

from egat_medqa.train.loop import Trainer

from .data import real_config, real_inputs


def main() -> None:
    inputs, accelerator = real_inputs(), Accelerator(cpu=True)
    for settings in sys.argv[2:]:
        histories = []
        for seed in range(int(sys.argv[1])):
            pipeline = inputs.pipeline(real_config(seed=seed, **json.loads(settings)))
            with tempfile.TemporaryDirectory() as out:
                trainer = Trainer(accelerator, pipeline, Path(out))
                trainer.fit(*(pipeline.examples(inputs.questions[split], split) for split in ("train", "dev")))
            histories.append(trainer.progress.history)
            accelerator.free_memory()
        dev = 100 * np.array([[epoch["dev_accuracy"] for epoch in history] for history in histories])
        loss = np.mean([history[-1]["train_loss"] for history in histories])
        print(
            f"{settings}: best {dev.max(1).mean():.1f}%, by epoch {dev.mean(0).round(1)}, last loss {loss:.3f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
