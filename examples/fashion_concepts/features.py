"""Pass Fashion-MNIST through a frozen network, and save its features as features.npz."""

import gzip
from pathlib import Path

import click
import numpy as np
import timm
import torch

NETWORK = "hf_hub:timm/resnet18.a1_in1k"
BATCH = 100


def read_idx(folder: Path, name: str, header_bytes: int) -> np.ndarray:
    packed = folder / f"{name}.gz"
    if packed.is_file():
        content = gzip.decompress(packed.read_bytes())
    elif (folder / name).is_file():
        content = (folder / name).read_bytes()
    else:
        raise click.ClickException(
            f"{folder} has no {packed.name}; install Debian's dataset-fashion-mnist, or give "
            "--folder with the four files from github.com/zalandoresearch/fashion-mnist"
        )
    return np.frombuffer(content, np.uint8, offset=header_bytes)


@torch.inference_mode()
def features_of(images: np.ndarray, network: torch.nn.Module, pixels: int) -> np.ndarray:
    mean = torch.tensor(network.pretrained_cfg["mean"])[:, None, None]
    sd = torch.tensor(network.pretrained_cfg["std"])[:, None, None]
    found = []
    with click.progressbar(torch.tensor(images[:, None] / 255).float().split(BATCH)) as batches:
        for batch in batches:
            grey = torch.nn.functional.interpolate(batch, size=pixels, mode="bilinear")
            found.append(network((grey - mean) / sd))  # The grey goes to all three colours.
    return torch.cat(found).numpy()


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--folder", type=Path, default="/usr/share/datasets/fashion-mnist")
@click.option("--train", type=click.IntRange(1, 60_000), default=5000, help="Training images.")
@click.option("--test", type=click.IntRange(1, 10_000), default=3000, help="Test images.")
@click.option("--pixels", type=click.IntRange(32, 512), default=96, help="Enlarge them to this.")
def main(folder: Path, train: int, test: int, pixels: int) -> None:
    arrays = {}
    for part, stem, count in (("train", "train", train), ("test", "t10k", test)):
        images = read_idx(folder, f"{stem}-images-idx3-ubyte", header_bytes=16).reshape(-1, 28, 28)
        arrays[f"{part}_x"] = images[:count]
        classes = read_idx(folder, f"{stem}-labels-idx1-ubyte", header_bytes=8)
        arrays[f"{part}_class"] = classes[:count]
    network = timm.create_model(NETWORK, pretrained=True, num_classes=0).eval()
    for name in ("train_x", "test_x"):
        arrays[name] = features_of(arrays[name], network, pixels)
    np.savez(Path(__file__).with_name("features.npz"), **arrays)


if __name__ == "__main__":
    main()
