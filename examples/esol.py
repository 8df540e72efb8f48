"""Predicts the solubility of molecules (Delaney's ESOL) with EGAT, with GAT on edge features, and with GINE.

    pip install ".[molecules]"
    python examples/esol.py delaney-processed.csv

The file is in datasets/ of the deepchem/deepchem repository. Each seed splits the molecules 80:10:10 at random, keeps
the epoch with the lowest validation error, and reports that epoch's test error, in log mol/L.
"""

import argparse
import copy
import csv
import statistics
import time
from pathlib import Path

import torch
import torch_geometric.nn as pyg
from rdkit import Chem
from torch import Tensor, nn
from torch_geometric.data import Batch, Data
from torch_geometric.utils.smiles import e_map, from_rdmol, x_map

from egat_kernels import fuse, unfuse
from egat_kernels.nn import EGAT

SMILES, SOLUBILITY = "smiles", "measured log solubility in mols per litre"
MODELS = ("egat", "gat", "gine")
WIDTH, DEPTH, HEADS, BATCH_SIZE = 64, 3, 4, 64


def one_hot(codes: Tensor, choices: dict[str, list]) -> Tensor:
    """Each column of ``codes`` picks one of its choices."""
    columns = zip(codes.unbind(1), choices.values(), strict=True)
    return torch.cat([nn.functional.one_hot(column, len(values)) for column, values in columns], dim=1).float()


def read_molecules(path: Path) -> list[Data]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    molecules = []
    for line, row in enumerate(rows, start=2):
        try:
            molecule, solubility = Chem.MolFromSmiles(row[SMILES].strip()), float(row[SOLUBILITY])
        except (KeyError, ValueError, TypeError, AttributeError):
            raise SystemExit(f"{path}, line {line}: needs {SMILES!r} and a number in {SOLUBILITY!r}") from None
        if molecule is None or molecule.GetNumAtoms() == 0:
            raise SystemExit(f"{path}, line {line}: RDKit cannot read {row[SMILES]!r}")
        data = from_rdmol(molecule)
        data.x, data.edge_attr = one_hot(data.x, x_map), one_hot(data.edge_attr, e_map)
        molecules.append(data.update({"y": torch.tensor([solubility])}))
    return molecules


class GINE(nn.Module):
    def __init__(self, edge_dim: int) -> None:
        super().__init__()
        networks = (pyg.MLP([WIDTH, WIDTH, WIDTH], norm=None) for _ in range(DEPTH))
        self.convs = nn.ModuleList(pyg.GINEConv(network, edge_dim=edge_dim) for network in networks)

    def forward(self, x: Tensor, edge_index: Tensor, edge_attr: Tensor) -> Tensor:
        for conv in self.convs:
            x = x + conv(x, edge_index, edge_attr).relu()
        return x


class Regressor(nn.Module):
    """A graph network between a linear map of the atoms and an MLP on their sum and mean."""

    def __init__(self, name: str, example: Data) -> None:
        super().__init__()
        edge_dim = example.num_edge_features
        self.embed = nn.Linear(example.num_node_features, WIDTH)
        self.network = {
            "egat": lambda: EGAT(WIDTH, edge_dim, WIDTH, DEPTH, HEADS, residual=True),
            "gat": lambda: pyg.GAT(WIDTH, WIDTH, DEPTH, heads=HEADS, edge_dim=edge_dim, residual=True),
            "gine": lambda: GINE(edge_dim),
        }[name]()
        self.head = pyg.MLP([2 * WIDTH, WIDTH, 1], norm=None)

    def forward(self, batch: Batch) -> Tensor:
        atoms = self.network(self.embed(batch.x), batch.edge_index, edge_attr=batch.edge_attr)
        pooled = [pool(atoms, batch.batch, batch.num_graphs) for pool in (pyg.global_add_pool, pyg.global_mean_pool)]
        return self.head(torch.cat(pooled, dim=1)).squeeze(1)


def batches_of(molecules: list[Data], device: str) -> list[Batch]:
    """In a new random order."""
    order = torch.randperm(len(molecules)).split(BATCH_SIZE)
    return [Batch.from_data_list([molecules[i] for i in part.tolist()]).to(device) for part in order]


def run_epoch(model: nn.Module, optimiser: torch.optim.Optimizer, batches: list[Batch]) -> float:
    """Returns the seconds that it took."""
    start = time.perf_counter()
    for batch in batches:
        optimiser.zero_grad()
        loss = nn.functional.mse_loss(model.train()(batch), batch.y)
        loss.backward()
        optimiser.step()
    loss.item()  # This waits for the device.
    return time.perf_counter() - start


@torch.no_grad()
def rmse(model: nn.Module, batch: Batch) -> float:
    return (model.eval()(batch) - batch.y).square().mean().sqrt().item()


def train(name: str, molecules: list[Data], options: argparse.Namespace) -> tuple[float, float]:
    """One run's validation and test error."""
    parts = torch.utils.data.random_split(molecules, [0.8, 0.1, 0.1])
    validation, test = (Batch.from_data_list(list(part)).to(options.device) for part in parts[1:])
    model = fuse(Regressor(name, molecules[0]), options.backend).to(options.device)
    optimiser = torch.optim.Adam(model.parameters(), lr=3e-3, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, options.epochs)
    best_error, best_state = torch.inf, model.state_dict()
    for _ in range(options.epochs):
        run_epoch(model, optimiser, batches_of(list(parts[0]), options.device))
        schedule.step()
        if (error := rmse(model, validation)) < best_error:
            best_error, best_state = error, copy.deepcopy(model.state_dict())
    model.load_state_dict(best_state)
    return best_error, rmse(model, test)


def epoch_times(name: str, molecules: list[Data], options: argparse.Namespace) -> list[float]:
    """The median seconds of an epoch, fused and not. The two take turns on the same ready batches."""
    batches = batches_of(molecules[: len(molecules) * 4 // 5], options.device)
    plain = unfuse(Regressor(name, molecules[0])).to(options.device)
    models = fuse(copy.deepcopy(plain), options.backend), plain
    runs = [(model, torch.optim.Adam(model.parameters(), fused=True), batches) for model in models]
    times = [[run_epoch(*run) for run in runs] for _ in range(min(options.epochs, 15))]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", type=Path)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--seeds", type=int, default=5, help="0 for the times alone")
    parser.add_argument("--epochs", type=int, default=100)
    parser.add_argument("--backend", default="fused")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    options = parser.parse_args()

    molecules = read_molecules(options.file)
    for name in options.models:
        fused, plain = (1000 * seconds for seconds in epoch_times(name, molecules, options))
        line, runs = f"{name}: {fused:.0f} ms an epoch, {plain:.0f} ms unfused", []
        for seed in range(options.seeds):
            torch.manual_seed(seed)
            runs.append(train(name, molecules, options))
        if runs:
            spread, mean = torch.std_mean(torch.tensor(runs), dim=0, correction=min(len(runs) - 1, 1))
            line += f"; validation RMSE {mean[0]:.3f}, test {mean[1]:.3f} ± {spread[1]:.3f}"
        print(line, flush=True)


if __name__ == "__main__":
    main()
