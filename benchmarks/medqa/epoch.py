"""A frozen-encoder training epoch on the fused kernels and on PyG, from the same seed.

python -m benchmarks.medqa.epoch QUESTIONS SETTINGS

The epoch is over the first QUESTIONS of the training set, after one update that is not timed.
"""

import json
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import torch
from accelerate import Accelerator

from egat_medqa.train.checkpoints import Progress
from egat_medqa.train.loop import Trainer

from .data import real_config, real_inputs


def main() -> None:
    inputs, seconds = real_inputs(), {}
    for backend in ("fused", "pyg"):
        pipeline = inputs.pipeline(real_config(backend=backend, **json.loads(sys.argv[2])))
        examples = pipeline.examples(inputs.questions["train"], "train")
        with tempfile.TemporaryDirectory() as out:
            trainer = Trainer(Accelerator(cpu=True), pipeline, Path(out))
            for count in (pipeline.config.micro_batch_size, int(sys.argv[1])):
                trainer.progress = done = Progress()
                trainer.run_epoch(part := replace(examples, questions=examples.questions[:count]))
        seconds[backend] = done.seconds
        share, loss = done.batching_seconds / done.seconds, done.loss_sum / len(part)
        print(f"{backend}: {done.seconds:.1f} s, {share:.1%} of it loading and batching; loss {loss:.6f}", flush=True)
    print(f"{seconds['pyg'] / seconds['fused']:.1f}x with {torch.get_num_threads()} threads")


if __name__ == "__main__":
    main()
