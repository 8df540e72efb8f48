"""The training loop, on one process or many."""

import logging
import math
import time
from contextlib import ExitStack, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from accelerate.utils import broadcast, broadcast_object_list, gather_object
from torch.utils.tensorboard import SummaryWriter

from ..config import SAMPLE, Config
from ..data.question_files import json_lines
from ..devices import device_for
from ..errors import InputError
from ..features.batching import Examples
from ..features.pipeline import Pipeline
from ..model.evaluation import accuracy, predictions, score_options
from ..model.scorer import QAModel
from ..model.weights import Weights, copy_weights, write_tensors
from ..progress import progress_bar
from ..run_record import (
    CHECKPOINT,
    LOGS,
    METRICS,
    METRICS_FORMAT,
    PREDICTIONS,
    RECORD,
    WEIGHTS,
    check_same,
    finished_config,
    read_config,
    stored_graph,
    write_record,
)
from ..storage import read_json, write_json, write_text
from . import run_folder
from .checkpoints import Progress, load_checkpoint, save_checkpoint
from .inputs import load_inputs, with_absolute_paths
from .optimizer import build_optimizer, lr_factor

log = logging.getLogger(__name__)


def train(config: Config, out: Path, *, resume: bool = False, overwrite: bool = False) -> dict[str, Any]:
    """Train into the folder `out`, and return what is written to its metrics.json."""
    accelerator = Accelerator(
        mixed_precision=config.mixed_precision,
        cpu=device_for(config.backend).type == "cpu",
        # An encoder may have parts, such as BERT's pooler, that pooling never reaches.
        kwargs_handlers=[DistributedDataParallelKwargs(find_unused_parameters=not config.freeze_encoder)],
    )
    config = with_absolute_paths(config).replace(mixed_precision=accelerator.mixed_precision)
    if config.mixed_precision != "no" and not accelerator.native_amp:
        raise InputError(f"--mixed-precision {config.mixed_precision} cannot run on {accelerator.device.type}")
    main = accelerator.is_main_process
    if main:
        run_folder.check_free(out, resume=resume, overwrite=overwrite)
    else:
        logging.getLogger(__package__).setLevel(logging.ERROR)
    if config.data == SAMPLE:
        log.info("Using the built-in synthetic sample; name real questions with --data.")
    earlier = run_folder.to_resume(out, overwrite=overwrite) if resume else None
    inputs = load_inputs(config, accelerator.device, partial(stored_graph, earlier) if earlier else None)
    config = config.replace(encoder_pooling=inputs.encoder.pooling)
    if config.test_every_epoch and inputs.questions["test"][0].answer is None:
        raise InputError("--test-every-epoch needs a test split with answers")

    with ExitStack() as stack:
        folder, resuming, kept = out, False, None
        if main:
            folder = stack.enter_context(run_folder.writing(out, resume=resume, overwrite=overwrite))
            if resuming := (folder / RECORD).exists():
                check_same(folder, config, inputs)
                kept = _metrics_without_checkpoint(folder, config)
            else:
                write_record(folder, config, inputs, accelerator.num_processes)
        folder, kept = broadcast_object_list([folder, kept])
        if kept:
            return kept
        pipeline = inputs.pipeline(config)
        examples = inputs.examples(pipeline)
        if main:
            run_folder.save_assets(folder, pipeline, inputs.questions)
        accelerator.wait_for_everyone()
        trainer = Trainer(accelerator, pipeline, folder)
        # The record changes only once nothing can refuse the run, and only if there is something new to record.
        if resuming and not (trainer.is_done() and _same_length(config, read_config(folder))):
            write_record(folder, config, inputs, accelerator.num_processes)
        trainer.fit(examples["train"], examples["dev"], examples["test"] if config.test_every_epoch else None)
        return trainer.finish(examples["dev"], examples["test"])


def _same_length(first: Config, second: Config) -> bool:
    return (first.epochs, first.patience) == (second.epochs, second.patience)


def _metrics_without_checkpoint(folder: Path, config: Config) -> dict[str, Any] | None:
    """The results of a finished run that has lost its checkpoint. Training it again would replace its model."""
    if (folder / CHECKPOINT).exists() or not (folder / WEIGHTS).exists():
        return None
    cause = f"{folder} is finished, and cannot be trained on without its {CHECKPOINT}"
    if not (folder / METRICS).exists():
        raise InputError(f"{cause}; its {METRICS} is missing too, but evaluate still scores it")
    metrics = read_json(folder / METRICS, METRICS_FORMAT)
    if not _same_length(config, finished := finished_config(folder, metrics)):
        flags = f"--epochs {finished.epochs} --patience {finished.patience}"
        raise InputError(f"{cause}; keep it with {flags}, or train anew in another --out")
    log.info("%s is finished already.", folder)
    return metrics


def _describe_epoch(entry: dict[str, float]) -> str:
    accuracies = [f"{name.replace('_', ' ')} {value:.1%}" for name, value in entry.items() if "accuracy" in name]
    return f"loss {entry['train_loss']:.4f}, {', '.join(accuracies)}, {entry['epoch_seconds']:.1f} s"


class Trainer:
    def __init__(self, accelerator: Accelerator, pipeline: Pipeline, out: Path) -> None:
        self.accelerator, self.config, self.out = accelerator, pipeline.config, out
        torch.manual_seed(self.config.seed)
        self.model = QAModel(self.config, pipeline.encoder, len(pipeline.relation_vectors))
        self.parallel_model, self.optimizer = accelerator.prepare(self.model, build_optimizer(self.model, self.config))
        self.best: Weights = {}
        self.progress = Progress()
        self.checkpoint = out / CHECKPOINT
        if len(set(gather_object([self.checkpoint.exists()]))) > 1:
            raise InputError(f"to resume on several machines, each must see {self.checkpoint}")
        if self.checkpoint.exists():
            self.best, self.progress = load_checkpoint(self.checkpoint, self.model, self.optimizer, accelerator.scaler)
            log.info("Resuming after %d epochs and %d updates.", len(self.progress.history), self.progress.step)
        if (done := len(self.progress.history)) > self.config.epochs:
            raise InputError(f"{out} has already trained for {done} epochs; pass --epochs {done} or more")
        self.saved_at = time.monotonic()

    def is_done(self) -> bool:
        epochs, patience = len(self.progress.history), self.config.patience
        return epochs == self.config.epochs or (0 < patience < epochs and self.progress.epochs_since_best() >= patience)

    def fit(self, train: Examples, dev: Examples, test: Examples | None = None) -> None:
        """The accuracy on `test` is logged after each epoch, and decides nothing."""
        steps = math.ceil(len(train) / self.config.batch_size)
        board = None
        if self.accelerator.is_main_process:
            # Whatever a killed run logged after its last checkpoint is dropped.
            board = SummaryWriter(
                self.out / LOGS, purge_step=len(self.progress.history) * steps + self.progress.step + 1
            )
        with board or nullcontext():
            while not self.is_done():
                epoch = len(self.progress.history)
                self.run_epoch(train, board)
                done = self.progress
                entry = {
                    "train_loss": done.loss_sum / len(train),
                    "dev_accuracy": accuracy(self._predict(dev, "dev"))[0],
                    "epoch_seconds": done.seconds,
                    "batching_seconds": done.batching_seconds,
                }
                if test is not None:
                    entry["test_accuracy"] = accuracy(self._predict(test, "test"))[0]
                self.progress = Progress(history=[*done.history, entry])
                if self.progress.epochs_since_best() == 0:
                    self.best = copy_weights(self.model)
                if board:
                    for name, value in entry.items():
                        board.add_scalar(f"epoch/{name}", value, (epoch + 1) * steps)
                    board.flush()
                self._save()
                log.info(f"Epoch {epoch + 1} of {self.config.epochs}: {_describe_epoch(entry)}")

    def run_epoch(self, train: Examples, board: SummaryWriter | None = None) -> None:
        """Do the updates that remain of the current epoch."""
        config, progress = self.config, self.progress
        epoch, steps = len(progress.history), math.ceil(len(train) / config.batch_size)
        order = np.random.default_rng([config.seed, epoch]).permutation(len(train))
        self.parallel_model.train()
        title = f"Epoch {epoch + 1}" if self.accelerator.is_main_process else None
        bar = progress_bar(range(progress.step, steps), title, total=steps, initial=progress.step)
        for step in bar:
            started = time.perf_counter()
            indices = order[step * config.batch_size :][: config.batch_size]
            for group in self.optimizer.param_groups:
                group["lr"] = group["peak_lr"] * lr_factor(config, epoch * steps + step, config.epochs * steps)
            loss = self._update(train, indices, (config.seed, epoch, step))
            if not math.isfinite(loss):
                raise self._diverged(f"the loss became {loss}")
            progress.step += 1
            progress.loss_sum += loss
            progress.seconds += time.perf_counter() - started
            bar.set_postfix(loss=f"{loss / len(indices):.3f}", refresh=False)
            if board:
                board.add_scalar("step/train_loss", loss / len(indices), epoch * steps + progress.step)
            if time.monotonic() - self.saved_at >= config.checkpoint_seconds:
                self._save()

    def _update(self, train: Examples, indices: np.ndarray, position: tuple[int, ...]) -> float:
        """One optimizer step on `indices`, whose micro-batches are dealt to the processes. Returns the summed loss."""
        accelerator, config = self.accelerator, self.config
        ranks = accelerator.num_processes
        size = min(config.micro_batch_size, math.ceil(config.batch_size / ranks))
        starts = range(accelerator.process_index * size, len(indices), ranks * size)
        # A process with nothing left must still join the exchange of gradients: it repeats some work, with weight 0.
        weight, starts = (1, starts) if starts else (0, range(1))
        total = torch.zeros((), device=accelerator.device)
        for start in starts:
            began = time.perf_counter()
            batch = train.batch(indices[start : start + size]).to(accelerator.device)
            self.progress.batching_seconds += time.perf_counter() - began
            # Dropout depends on the position alone, so it is the same after a resume and on any number of processes.
            torch.manual_seed(int(np.random.SeedSequence([*position, start]).generate_state(1)[0]))
            with nullcontext() if start == starts[-1] else accelerator.no_sync(self.parallel_model):
                loss = objective = weight * self.parallel_model(batch)
                if config.orthogonal and self.model.gnn is not None:
                    penalty = config.orthogonal * self.model.gnn.orthogonality_penalty()
                    objective = loss + weight * len(batch.questions) * penalty
                # The processes' gradients are averaged, and their sum is wanted.
                accelerator.backward(objective * ranks / len(indices))
            total += loss.detach()
        accelerator.clip_grad_norm_(self.model.parameters(), config.max_grad_norm)
        self.optimizer.step()
        self.optimizer.zero_grad()
        return accelerator.reduce(total, "sum").item()  # a host sync

    def _predict(self, examples: Examples, name: str) -> list[dict[str, Any]]:
        accelerator = self.accelerator
        broadcast(list(self.model.buffers()))  # batch normalisation's statistics are the main process's
        scores = score_options(self.model, examples, name, accelerator.process_index, accelerator.num_processes)
        scores = accelerator.reduce(scores, "sum")
        if not scores.isfinite().all():
            raise self._diverged(f"the scores on {name} are not finite")
        return predictions(examples.questions, scores)

    def _diverged(self, sign: str) -> InputError:
        epoch = min(len(self.progress.history) + 1, self.config.epochs)
        return InputError(f"training diverged: {sign} in epoch {epoch}; try a lower --lr")

    def _save(self) -> None:
        if not all(weight.isfinite().all() for weight in self.model.parameters()):
            raise self._diverged("the weights are not finite")
        if self.accelerator.is_main_process:
            save_checkpoint(
                self.checkpoint, self.model, self.optimizer, self.accelerator.scaler, self.best, self.progress
            )
        self.saved_at = time.monotonic()

    def finish(self, dev: Examples, test: Examples) -> dict[str, Any]:
        """Write the best dev epoch's weights and results."""
        self.model.load_state_dict(self.best)
        history = self.progress.history
        metrics: dict[str, Any] = {
            "format": METRICS_FORMAT,
            "synthetic": self.config.data == SAMPLE,
            "graph_alone": self.config.data is None,
            "stopped_early": len(history) < self.config.epochs,
            "best_epoch": self.progress.best_epoch() + 1,
            "dev_accuracy_by_epoch": [entry["dev_accuracy"] for entry in history],
            **{
                name: [entry[name] for entry in history] for name in ("train_loss", "epoch_seconds", "batching_seconds")
            },
        }
        if self.config.test_every_epoch:
            metrics["test_accuracy_by_epoch"] = [entry["test_accuracy"] for entry in history]
        records = {"dev": self._predict(dev, "dev"), "test": self._predict(test, "test")}
        for split, found in records.items():
            has_answers = found[0]["correct"] is not None
            metrics[f"{split}_accuracy"], metrics[f"{split}_interval"] = (
                accuracy(found) if has_answers else (None, None)
            )
        if self.accelerator.is_main_process:
            write_tensors(self.out / WEIGHTS, self.best)
            for split, found in records.items():
                write_text(self.out / PREDICTIONS.format(split), json_lines(found))
            write_json(self.out / METRICS, metrics)
        self.accelerator.wait_for_everyone()
        return metrics
