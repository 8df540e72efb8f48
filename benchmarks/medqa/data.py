"""The real data, from the folder in EGAT_DATA."""

import os
import sys
from pathlib import Path
from typing import Any

import torch

from egat_medqa.config import Config
from egat_medqa.train.inputs import Inputs, load_inputs


def real_config(**settings: Any) -> Config:
    if "EGAT_DATA" not in os.environ:
        sys.exit("set EGAT_DATA to a folder with medqa/ and ddb/")
    folder = Path(os.environ["EGAT_DATA"])
    return Config.of(data=str(folder / "medqa"), kg=str(folder / "ddb"), **settings)


def real_inputs() -> Inputs:
    """MedQA's questions alone, with the graph and the encoder."""
    return load_inputs(real_config(fact_questions=0), torch.device("cpu"))
