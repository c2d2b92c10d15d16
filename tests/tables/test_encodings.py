"""A file's encoding is found from its bytes, whatever other packages are installed."""

import io
import random

import pytest

from learnbounds import InputError
from learnbounds.support.text import as_text

MARKED = ["utf-8-sig", "utf-16", "utf-32"]
UNMARKED = ["utf-8", "utf-16-le", "utf-16-be", "cp1252"]
# Some of these start a file as a picture does, or look like the declaration of an encoding.
WESTERN = ["x", "BMI", "ID3", "größe", "µg/m³", "°C", "é", "Ø", "±", "½", "# coding: latin-1"]
SIGNS = ["€", "“q”", "–"]
OTHER_SCRIPTS = ["温度", "вес", "σ", "−", "😀", "ğ", "وزن"]


def decoded(content):
    return as_text(io.BytesIO(content)).read()


@pytest.fixture(autouse=True)
def no_statistical_detector(monkeypatch):
    """Beautiful Soup would ask chardet or charset-normalizer, if it got that far."""
    monkeypatch.setattr("bs4.dammit._chardet_dammit", lambda _: pytest.fail("it was asked"))


def random_table(rng, words):
    width = rng.randint(2, 5)
    rows = [[rng.choice(WESTERN), *rng.sample(words, width - 1)]]
    for _ in range(rng.choice([1, 3, 30])):
        numbers = (str(round(rng.gauss(0, 9), rng.randint(0, 3))) for _ in range(width))
        rows.append([rng.choice(words) if rng.random() < 0.1 else cell for cell in numbers])
    delimiter = rng.choice(",;\t")
    return "".join(delimiter.join(row) + "\n" for row in rows)


def test_two_thousand_small_tables_are_decoded():
    rng = random.Random(0)
    for _ in range(2000):
        encoding = rng.choice(MARKED + UNMARKED)
        words = WESTERN + SIGNS
        if encoding != "cp1252" and rng.random() < 0.5:
            words += OTHER_SCRIPTS
        text = random_table(rng, words)
        assert decoded(text.encode(encoding)) == text, encoding


@pytest.mark.parametrize("encoding", MARKED + UNMARKED)
@pytest.mark.parametrize("text", ["é,x\n1,2\n", "µg/m³;°C\n–1,5;1\u00a0200\n", "a: 1 # “€”\n"])
def test_short_texts_with_signs_are_decoded(text, encoding):
    assert decoded(text.encode(encoding)) == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_a_byte_order_mark_is_no_part_of_the_first_row(load, encoding):
    content = "\ufeff1,2\n3,5\n".encode(encoding)
    assert load(content, column_names="x,y") == [[1, 2], [3, 5]]


def test_damaged_utf_16_is_refused(load):
    content = "\ufeffx,y\n1,\udc00\n".encode("utf-16-be", "surrogatepass")
    assert "\0" in decoded(content)  # No config or table may hold that.
    with pytest.raises(InputError, match="this is not a text file"):
        load(content)


def test_a_declaration_in_the_text_is_ignored():
    text = '<?xml version="1.0" encoding="cp1251"?>\né\x81'
    assert decoded(text.encode("latin-1")) == text


@pytest.mark.parametrize("encoding", ["cp1251", "gbk"])
def test_other_columns_may_be_in_any_code_page(load, encoding):
    content = "x,y,city,colour\n1,2,Москва,ЖЁЛТЫЙ\n3,5,Москва,ЖЁЛТЫЙ\n".encode(encoding)
    assert load(content) == [[1, 2], [3, 5]]


def test_unmarked_utf_16_that_starts_in_another_script_needs_its_encoding(load):
    content = "вес,x,y\n0,1,2\n".encode("utf-16-le")
    with pytest.raises(InputError, match=r"--encoding NAME .* utf-16-le"):
        load(content)
    assert load(content, encoding="utf-16-le") == [[1, 2]]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("shift", range(4))
def test_a_character_may_straddle_the_end_of_the_sample(shift, encoding):
    text = "x" * shift + "温😀,12\n" * 110_000
    assert decoded(text.encode(encoding)) == text
