import numpy as np
import pytest

from learnbounds.tables.options import ReadingOptions
from learnbounds.tables.table import FileTable


@pytest.fixture
def path(tmp_path):
    return tmp_path / "table.csv"


@pytest.fixture
def load(path):
    """Reads `path`, after writing any content to it. The table is left in `load.table`."""

    def values(content=None, inputs=("x*",), outputs=("y*",), **options):
        if content is not None:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        roles = {"inputs": inputs, "outputs": outputs}
        values.table = FileTable(path, roles, ReadingOptions.parse(options))
        return np.vstack(list(values.table.blocks())).tolist()

    return values
