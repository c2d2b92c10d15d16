"""Three trained networks that are kept for the comparison with devinterp.

They, their nβ and their γ were fixed before either sampler was run on them. Tune nothing on them.
Each has a power of two of rows, so that devinterp's batches leave no row out.
"""

import math
import re
from pathlib import Path
from typing import NamedTuple

import torch
from sklearn.datasets import load_breast_cancer
from torch import Tensor, nn
from torch.nn import functional

from llc_cases import Case, fashion_rows, perceptron

TEXT = Path("/usr/share/common-licenses/GPL-3")
ALPHABET = " abcdefghijklmnopqrstuvwxyz"
CONTEXT = 8
TRAINING_STEPS = 3000


class Problem(NamedTuple):
    """A trained network and its γ, which together define one coefficient."""

    name: str
    case: Case
    gamma: float

    @property
    def nbeta(self) -> float:
        """It is n/log n, where n counts the predictions: rows, or the tokens of a text."""
        _, targets = self.case.data
        return targets.numel() / math.log(targets.numel())


class Transformer(nn.Module):
    """A causal language model of one block, with layer norms, attention and a perceptron."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.letters = nn.Embedding(len(ALPHABET), width)
        self.positions = nn.Parameter(torch.randn(CONTEXT, width))
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.mix = nn.Linear(width, width)
        self.perceptron = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width)
        )
        self.read_out = nn.Linear(width, len(ALPHABET))
        self.register_buffer("future", torch.full((CONTEXT, CONTEXT), -math.inf).triu(1))

    def forward(self, tokens: Tensor) -> Tensor:
        stream = self.letters(tokens) + self.positions
        projected = self.project(stream).unflatten(-1, (3, self.heads, -1))
        queries, keys, values = projected.permute(2, 0, 3, 1, 4)
        scores = queries @ keys.mT / math.sqrt(keys.size(-1)) + self.future
        stream = stream + self.mix((scores.softmax(-1) @ values).transpose(1, 2).flatten(2))
        stream = stream + self.perceptron(stream)
        # PyTorch's cross entropy takes the classes on the second axis.
        return self.read_out(stream).mT


def classifier(model: nn.Module, inputs: Tensor, targets: Tensor) -> Case:
    """Train with a rate that falls to 0, so that the weights end near a minimum."""
    case = Case(model, (inputs, targets), "cross_entropy")
    optimizer = torch.optim.Adam(model.parameters(), 1e-2, weight_decay=1e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, TRAINING_STEPS)
    for _ in range(TRAINING_STEPS):
        optimizer.zero_grad()
        case.mean_loss(model, torch.randint(case.n_rows, (128,))).backward()
        optimizer.step()
        schedule.step()
    optimizer.zero_grad()
    return case


def tumours() -> Problem:
    features, kinds = (torch.tensor(part[:512]) for part in load_breast_cancer(return_X_y=True))
    features = ((features - features.mean(0)) / features.std(0)).float()
    model = perceptron(30, 12, 12, 2, activation=nn.SiLU)
    return Problem("perceptron", classifier(model, features, kinds), gamma=10)


def clothes() -> Problem:
    pixels, classes = map(torch.tensor, fashion_rows(4096))
    images = functional.avg_pool2d(pixels.float().view(-1, 1, 28, 28), 2)
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(1, 8, 5, stride=3), nn.ReLU(), nn.Flatten(), nn.Linear(128, 10))
    return Problem("convolutional", classifier(model, images, classes), gamma=100)


def letters() -> Problem:
    text = re.sub("[^a-z]+", " ", TEXT.read_text().lower())
    rows = 1024
    tokens = torch.tensor([ALPHABET.index(letter) for letter in text[: rows * CONTEXT + 1]])
    inputs, targets = (part.view(rows, CONTEXT) for part in (tokens[:-1], tokens[1:]))
    torch.manual_seed(0)
    model = Transformer(width=12, heads=2)
    return Problem("transformer", classifier(model, inputs, targets), gamma=100)
