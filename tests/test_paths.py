from pathlib import Path

import pytest

from learnbounds.support.errors import InputError
from learnbounds.support.paths import user_path


def test_a_tilde_is_expanded_only_where_it_names_a_home(monkeypatch):
    monkeypatch.setenv("HOME", "/home/ada")
    assert user_path("~/data.csv") == Path("/home/ada/data.csv")
    for plain in ("~data.csv", "~no-such-user/data.csv", "data/~"):
        assert user_path(plain) == Path(plain)


@pytest.mark.parametrize(("text", "cause"), [("a\0b", "NUL"), ("a\ud800", "broken character")])
def test_what_cannot_name_a_file_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        user_path(text)
