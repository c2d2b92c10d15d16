import pytest
from hypothesis import given
from hypothesis import strategies as st

from learnbounds.config.reading import read_config_file
from learnbounds.support.errors import InputError


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("yaml") / "config.yaml"

    def data(text):
        path.write_text(text, encoding="utf-8")
        return read_config_file(path)

    return data


def nested(first, form, levels=12, copies=10):
    """Each level is `form` around so many aliases of the level before."""
    aliases = (", ".join([f"*a{level}"] * copies) for level in range(levels))
    lines = (f"a{n}: &a{n} {form % text}\n" for n, text in enumerate(aliases, 1))
    return f"a0: &a0 {first}\n{''.join(lines)}"


REFUSED = {
    "aliases": (nested("[1, 2]", "[%s]"), "line 7: aliases and merges repeat more than the limit"),
    "merges": (nested("{x: 1}", "{<<: [%s]}"), "limit of 1,000,000 characters"),
    "empty aliases": (nested("[]", "[%s]"), "limit of 1,000,000 characters"),
    "long aliases": (nested("x" * 20_000, "[%s]", levels=2), "limit of 1,000,000 characters"),
    "deep aliases": (nested("[]", "[%s]", levels=40, copies=1), "limit of 30 levels"),
    "deep JSON": ("[" * 5000, "limit of 30 levels"),
    "deep YAML": ("- " * 5000 + "x", "limit of 30 levels"),
    "cycle": ("a: &a [*a]", "line 1: this value holds an alias of itself"),
    "merged cycle": ("a: &a {<<: *a}", "line 1: this value holds an alias of itself"),
    "wrong tag": ("a: 1\nseed: !!bool maybe", "line 2: 'maybe' cannot be read as bool"),
    "empty number": ("seed: !!int ''", "line 1: '' cannot be read as int"),
    "other tag": ("seed: !!set {a}", "line 1: the tag '!!set' is not read"),
    "own tag": ("fano: !include other.yaml", "line 1: the tag '!include' is not read"),
    "list as key": ("? [[a], {b: c}]\n: 1", "line 1: a list or mapping stands where a key should"),
    "version": ("%YAML 1.3\n---\nseed: 1", "remove the %YAML line"),
    "two documents": ("seed: 1\n---\nseed: 2", "line 2: "),
    "two merges": ("a: &a {x: 1}\nb: {<<: *a, <<: *a}", "line 2: duplicate key '<<'"),
    "long JSON number": ('{"seed": ' + "9" * 5000 + "}", "limit of 1,000 digits"),
    "long hex number": ("seed: 0x" + "f" * 5000, "limit of 1,000 digits"),
    "half a character": ('{"a": "\\ud800"}', "half of a character"),
    "no character": ('a: "\\UFFFFFFFF"', "not YAML or JSON"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_odd_yaml_gets_one_short_line(read, case):
    text, message = REFUSED[case]
    with pytest.raises(InputError) as refusal:
        read(text)
    assert message in str(refusal.value)
    assert len(str(refusal.value)) < 200
    assert "\n" not in str(refusal.value)


def test_ordinary_aliases_merges_and_dates_are_read(read):
    data = read("a: &a {x: &x [1, 2], y: 2024-13-45}\nb: {<<: *a, y: =, z: *x}")
    assert data == {
        "a": {"x": [1, 2], "y": "2024-13-45"},
        "b": {"x": [1, 2], "y": "=", "z": [1, 2]},
    }
    assert read("%YAML 1.1\n---\na: 010") == {"a": 8}


PIECES = (
    "a|1|: |- |? |[|]|{|}|, |\n|  |&a |*a |<<|!!int |!!map |!!seq |!!str |! |'|\"|\\|%|---|#|>|0x|."
)


@given(st.lists(st.sampled_from(PIECES.split("|")), max_size=12))
def test_any_text_is_plain_data_or_refused(read, pieces):
    try:
        data = read("".join(pieces))
    except InputError as error:
        data = str(error)
    assert isinstance(data, dict | list | str | int | float | None)
