import runpy
from pathlib import Path

import numpy as np

from learnbounds import HardClass

EXAMPLE = Path(__file__).parents[2] / "examples" / "hard_class_variant"


def test_the_variant_with_the_papers_choices_is_the_hard_class():
    members = runpy.run_path(EXAMPLE / "variant.py")["members"](4, 2, 1 / 3, "halving")
    ours, papers = (
        sorted(g.mean.round(12).tolist() for g in c) for c in (members, HardClass(4, 1, 2))
    )
    np.testing.assert_allclose(ours, papers)
