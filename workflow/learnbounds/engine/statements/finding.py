"""What a study, or a choice of model, says in its section of the report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Finding:
    r"""Every text is plain, except that `$…$` is LaTeX mathematics and `\$` a dollar sign.

    `answer` is one sentence for the report's first screen, in words that need no symbols.
    `sentences` are two or three more. The numbers go in `table`, a few rows that each map the
    headings to text. `symbols` gives the meaning of each one that the section uses. If the answer
    rests on too little for a green badge, `caution` has the few words of a yellow one.
    """

    answer: str
    sentences: Sequence[str] = ()
    table: Sequence[Mapping[str, str]] = ()
    symbols: Mapping[str, str] = field(default_factory=dict)
    caution: str = ""

    def __str__(self) -> str:
        rows = ("; ".join(f"{key}: {text}" for key, text in row.items()) for row in self.table)
        return "\n".join([" ".join([self.answer, *self.sentences]), *rows])
