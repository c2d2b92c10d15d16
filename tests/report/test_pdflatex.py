import subprocess

import pytest

pytestmark = pytest.mark.report

DOCUMENT = r"""\documentclass{article}\usepackage{booktabs}\pdfpagewidth=40cm
\begin{document}\input{table}\end{document}"""


def test_a_table_compiles_with_its_labels_greek_letters_and_flags(run):
    run.command("export", "probe", "table.tex")
    table = (run.folder / "table.tex").read_text(encoding="utf-8")
    assert r"width $w_1$ \& more & $\sigma$ & kind & $\epsilon$ & $\lambda_{\mathrm{max}}$" in table
    (run.folder / "paper.tex").write_text(DOCUMENT)
    for command in (
        "pdflatex -halt-on-error paper",
        "pdftotext -layout paper.pdf",
    ):
        done = subprocess.run(command.split(), cwd=run.folder, capture_output=True, check=False)
        assert done.returncode == 0, done.stdout
    text = (run.folder / "paper.txt").read_text(encoding="utf-8")
    assert "σ" in text
    assert "Not converged." in text
    assert text.count("†") == 4 + 1  # One estimate of the four cells with size 1, and the note.
    assert text.count("onerror=alert(1)") == 6
