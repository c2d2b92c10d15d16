"""What a study, or a choice of model, says in its section of the report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Finding:
    r"""A section of the report. Its texts are plain, but `$…$` is LaTeX and `\$` a dollar sign.

    Attributes
    ----------
    answer
        One sentence for the report's first screen, in words that need no symbols.
    sentences
        Two or three more sentences.
    table
        The numbers, as a few rows that each map the headings to text.
    symbols
        The meaning of each symbol that the section uses.
    caution
        The few words of a yellow badge, if the answer rests on too little for a green one.
    """

    answer: str
    sentences: Sequence[str] = ()
    table: Sequence[Mapping[str, str]] = ()
    symbols: Mapping[str, str] = field(default_factory=dict)
    caution: str = ""

    def __str__(self) -> str:
        lines = [" ".join([self.answer, *self.sentences])]
        for row in self.table:
            lines.append("; ".join(f"{heading}: {text}" for heading, text in row.items()))
        return "\n".join(lines)
