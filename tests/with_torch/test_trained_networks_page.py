import pytest

from manual import DOCS, follow

pytestmark = pytest.mark.torch


def test_the_page_prints_what_it_quotes(tmp_path, monkeypatch):
    follow(DOCS / "trained-networks.md", tmp_path, monkeypatch)
