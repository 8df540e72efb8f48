"""Learning rates, weight decay, early stopping and the logging of test accuracy."""

import pytest
import torch

from egat_medqa.config import Config
from egat_medqa.model.scorer import QAModel
from egat_medqa.runs import Run
from egat_medqa.train.loop import Trainer
from egat_medqa.train.optimizer import build_optimizer, lr_factor

from .helpers import Killed, assert_same_bits, metrics, train


@pytest.mark.parametrize(
    ("decay", "expected"),
    [("none", [1, 1, 1, 1]), ("linear", [1, 0.75, 0.5, 0.25]), ("cosine", [1, 0.8536, 0.5, 0.1464])],
)
def test_the_rate_rises_and_then_falls(decay, expected):
    config = Config.of(warmup_steps=3, lr_decay=decay)
    assert [lr_factor(config, i, 7) for i in range(7)] == pytest.approx([0.25, 0.5, 0.75, *expected], abs=1e-4)


def test_a_schedule_goes_on_where_it_was_stopped(small, small_run, tmp_path, monkeypatch):
    flags, update, rates = [*small, "--warmup-steps", 3, "--lr-decay", "linear", "--lr", 0.009], Trainer._update, []
    train(tmp_path / "whole", *flags)

    def stop_once(trainer, *batch):
        rates.append(trainer.optimizer.param_groups[-1]["lr"])
        if len(rates) == 9:
            raise Killed
        return update(trainer, *batch)

    monkeypatch.setattr(Trainer, "_update", stop_once)
    with pytest.raises(Killed):
        train(tmp_path / "parts", *flags, "--checkpoint-seconds", 0)
    train(tmp_path / "parts", "--resume")
    assert_same_bits(tmp_path / "parts", tmp_path / "whole")
    assert [1000 * rate for rate in rates] == pytest.approx([2.25, 4.5, 6.75, 9, 8, 7, 6, 5, 4, 4, 3, 2, 1])


@pytest.mark.parametrize("decay_biases", [False, True])
def test_biases_and_norms_do_not_decay(small_run, decay_biases):
    pipeline = Run(small_run).pipeline
    config = pipeline.config.replace(gnn="qagnn", freeze_encoder=False, weight_decay=10, decay_biases=decay_biases)
    model = QAModel(config, pipeline.encoder, len(pipeline.relation_vectors))
    for parameter in model.parameters():
        parameter.data.fill_(1)
        parameter.grad = torch.zeros_like(parameter)
    build_optimizer(model, config).step()
    norms = [module for module in model.modules() if "Norm" in type(module).__name__]
    spared = {id(parameter) for module in norms for parameter in module.parameters()}
    for name, parameter in model.named_parameters():
        rate = config.encoder_lr if name.startswith("encoder.") else config.lr
        decays = decay_biases or not (name.endswith("bias") or id(parameter) in spared)
        assert parameter.max().item() == pytest.approx(1 - 10 * rate * decays), name


def test_training_stops_when_dev_no_longer_gains(small, tmp_path):
    flags = [*small, "--gnn", "none", "--epochs", 12, "--lr", 0.02]
    found = train(tmp_path / "early", *flags, "--patience", 2)
    assert found["stopped_early"] and len(found["train_loss"]) == found["best_epoch"] + 2 < 12
    assert train(tmp_path / "early", "--resume") == found
    assert not train(tmp_path / "early", "--resume", "--patience", 0)["stopped_early"]
    train(tmp_path / "whole", *flags)
    assert_same_bits(tmp_path / "early", tmp_path / "whole")


def test_logging_test_accuracy_changes_nothing(small, small_run, tmp_path):
    found = train(tmp_path, *small, "--test-every-epoch")
    assert_same_bits(tmp_path, small_run)
    assert len(found["test_accuracy_by_epoch"]) == 2 and "test_accuracy_by_epoch" not in metrics(small_run)
    assert found["test_accuracy_by_epoch"][found["best_epoch"] - 1] == found["test_accuracy"]
