import pytest

from manual import DOCS, follow

pytestmark = pytest.mark.torch


@pytest.mark.parametrize("page", ["trained-networks.md", "influence.md"])
def test_the_page_prints_what_it_quotes(page, tmp_path, monkeypatch):
    follow(DOCS / page, tmp_path, monkeypatch)
