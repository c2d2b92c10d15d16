"""Train a 64-16-10 ReLU network on 600 of scikit-learn's digits, and save checkpoints in run/."""

from pathlib import Path

import torch
from sklearn.datasets import load_digits
from torch import nn

SAVED_STEPS = (10, 30, 100, 300, 1000, 3000, 10_000)


def network():
    return nn.Sequential(nn.Linear(64, 16), nn.ReLU(), nn.Linear(16, 10))


def digits():
    pixels, classes = load_digits(return_X_y=True)
    return torch.tensor(pixels[:600] / 16, dtype=torch.float32), torch.tensor(classes[:600])


def main():
    folder = Path(__file__).parent / "run"
    folder.mkdir(exist_ok=True)
    torch.manual_seed(0)
    model = network()
    pixels, classes = digits()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, weight_decay=1e-3)
    for step in range(1, max(SAVED_STEPS) + 1):
        rows = torch.randint(len(pixels), (64,))
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(pixels[rows]), classes[rows]).backward()
        optimizer.step()
        if step in SAVED_STEPS:
            torch.save({"step": step, "weights": model.state_dict()}, folder / f"step_{step}.pt")


if __name__ == "__main__":
    main()
