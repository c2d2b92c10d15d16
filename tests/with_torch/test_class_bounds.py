import pytest
import torch
from torch.distributions import Normal

from learnbounds import InputError, class_bounds

pytestmark = pytest.mark.torch


@pytest.mark.parametrize("members", [[Normal(0, 1), Normal(1, 1)], Normal(torch.arange(3.0), 1)])
def test_pytorchs_distributions_are_refused_with_what_to_give(members):
    with pytest.raises(InputError, match=r"torch\.distributions.* from scipy\.stats"):
        class_bounds(members, 1)
