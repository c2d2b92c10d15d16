"""The Fashion-MNIST example on a small part. It downloads the network from Hugging Face."""

import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from click.testing import CliRunner
from PIL import Image

from sweeps import ROOT

IMAGES = Path("/usr/share/datasets/fashion-mnist")
pytestmark = [
    pytest.mark.torch,
    pytest.mark.skipif(not IMAGES.is_dir(), reason="needs Debian's dataset-fashion-mnist"),
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    copy = tmp_path_factory.mktemp("example") / "fashion_concepts"
    made = shutil.ignore_patterns("features.npz", "results", ".snakemake")
    shutil.copytree(ROOT / "examples" / copy.name, copy, ignore=made)
    main = runpy.run_path(copy / "features.py")["main"]
    main(["--train=200", "--test=200", "--pixels=56"], standalone_mode=False)
    return copy


def test_the_features_are_those_of_timms_own_preprocessing(folder):
    script, saved = runpy.run_path(folder / "features.py"), np.load(folder / "features.npz")
    pixels = script["read_idx"](IMAGES, "t10k-images-idx3-ubyte", 16)[: 28 * 28].reshape(28, 28)
    network = timm.create_model(script["NETWORK"], pretrained=True, num_classes=0).eval()
    config = timm.data.resolve_data_config(model=network)
    config |= {"input_size": (3, 56, 56), "crop_pct": 1, "interpolation": "bilinear"}
    image = timm.data.create_transform(**config)(Image.fromarray(pixels).convert("RGB"))
    with torch.no_grad():
        expected = network(image[None])[0].numpy()
    # Pillow rounds the enlarged image to whole grey levels.
    assert np.linalg.norm(saved["test_x"][0] - expected) < 0.1 * np.linalg.norm(expected)
    assert saved["test_class"][:5].tolist() == [9, 2, 1, 1, 6]


def test_tacit_units_make_up_for_concepts_that_are_not_labelled(folder):
    plugin = runpy.run_path(folder / "experiment.py")
    found = plugin["fashion"](np.random.default_rng(0), n_samples=200, labelled=2)
    # Guessing errs 0.9 of the time, and an error rate on 200 images is good to 0.035.
    assert max(found["pcbm_error"], found["full_cbm_error"]) < 0.5
    assert found["pcbm_log_loss"] < found["narrow_cbm_log_loss"]


def test_a_folder_without_the_images_is_named(folder):
    main = runpy.run_path(folder / "features.py")["main"]
    result = CliRunner().invoke(main, ["--folder", str(folder)])
    assert result.exit_code == 1
    assert f"{folder} has no train-images-idx3-ubyte.gz" in result.output
