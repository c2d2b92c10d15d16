import subprocess
import unicodedata

import pandas as pd
import pytest
from pylatexenc.latexencode import get_builtin_uni2latex_dict

from learnbounds.report.latex import latex_table
from learnbounds.report.latex_characters import _AMS_FONTS, with_commands

pytestmark = pytest.mark.report

DOCUMENT = r"""\documentclass{article}\usepackage{booktabs}\pdfpagewidth=40cm
\begin{document}\input{table}\end{document}"""


def printed(folder, table, preamble=""):
    """The text of `table`, once pdflatex has set it with no error and no missing character."""
    (folder / "table.tex").write_text(table, encoding="utf-8")
    (folder / "paper.tex").write_text(DOCUMENT.replace(r"\begin", preamble + r"\begin"))
    for command in ("pdflatex -halt-on-error paper", "pdftotext -layout paper.pdf"):
        done = subprocess.run(command.split(), cwd=folder, capture_output=True, check=False)
        assert done.returncode == 0, done.stdout[-1000:]
    assert b"Missing character" not in (folder / "paper.log").read_bytes()
    return (folder / "paper.txt").read_text(encoding="utf-8")


def test_a_table_compiles_with_its_labels_greek_letters_and_flags(run):
    run.command("export", "probe", "table.tex")
    table = (run.folder / "table.tex").read_text(encoding="utf-8")
    assert r"width $w_1$ \& more & $\sigma$ & kind & $\epsilon$ & $\lambda_{\mathrm{max}}$" in table
    text = printed(run.folder, table)
    assert "σ" in text
    assert "Not converged." in text
    assert text.count("†") == 4 + 1  # One estimate of the four cells with size 1, and the note.
    assert text.count("onerror=alert(1)") == 6


def table_of(texts, labels):
    return latex_table("sweep", pd.DataFrame({"kind": texts}), ["kind"], [], {}, labels, None)


@pytest.mark.parametrize("form", ["{}", "${}$", "$x_{}$"])
def test_signs_are_printed_from_values_labels_and_formulas(tmp_path, form):
    signs = "ϵεℓ√≪≫∇∂∈→⊤ϑ≲∅"
    table = table_of([*signs], {} if form == "{}" else {sign: form.format(sign) for sign in signs})
    assert table.isascii()
    assert set(signs) <= set(printed(tmp_path, table))


def test_every_character_with_a_command_compiles_in_text_and_in_formulas(tmp_path):
    codes = [*range(0xA0, 0x3100), *range(0xFB00, 0xFB07), *range(0x1D400, 0x1D800)]
    characters = [c for c in map(chr, codes) if c.isprintable() and not unicodedata.combining(c)]
    accented = ["λ\u0302", "x\u0304", "v\u20d7"]
    lines = [with_commands(f"a{c}b $a{c}b$ $a_{c}$") for c in [*accented, *characters]]
    known = [line for line in lines if line.isascii()]
    assert known[:3] == lines[:3]
    assert len(known) > 2000
    printed(tmp_path, "\n\n".join(known))


def test_signs_from_the_ams_fonts_are_those_that_amssymb_draws(tmp_path):
    signs = [sign for sign in "".join(_AMS_FONTS.values()) if not sign.isascii()]
    commands = {s: get_builtin_uni2latex_dict().get(ord(s), "") for s in signs}
    commands = {s: command for s, command in commands.items() if command.startswith(r"\ensure")}
    ours = printed(tmp_path, "\n\n".join(f"a{with_commands(sign)}" for sign in commands))
    theirs = "\n\n".join(f"a{command}" for command in commands.values())
    assert len(commands) > 120
    assert ours.split() == printed(tmp_path, theirs, r"\usepackage{amssymb}").split()
