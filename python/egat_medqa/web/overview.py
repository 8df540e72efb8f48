"""What the page knows of a run before any question is asked."""

import json
from typing import Any

from ..errors import InputError
from ..model.evaluation import accuracy, describe
from ..run_record import PREDICTIONS
from ..runs import Run


def overview(run: Run) -> dict[str, Any]:
    """The model's shape, and the dev questions with what the run predicted for them."""
    path, config = run.folder / PREDICTIONS.format("dev"), run.config
    questions = run.questions("dev")
    try:
        records = [json.loads(line) for line in path.read_bytes().splitlines()]
        dev = [
            question.to_json()
            | {"prediction": record["prediction"], "probability": record["probabilities"][record["prediction"]]}
            for question, record in zip(questions, records, strict=True)
        ]
        dev_accuracy = describe(*accuracy(records))
    except (ValueError, LookupError, TypeError) as error:
        raise InputError(f"{path} is damaged: it should hold a prediction for each dev question") from error
    shape = config.model_dump(include={"gnn", "layers", "heads"})
    return shape | {"graph_only": config.data is None, "dev_accuracy": dev_accuracy, "dev": dev}
