import numpy as np
import pandas as pd
import xarray as xr

from sweeps import ForkedSweep

NAME = "ma table"


def write_table(path, rank):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(30_000, 4))
    y = x[:, :rank] @ rng.normal(size=(rank, 3)) + rng.normal(size=(len(x), 3))
    columns = ["x1", "x2", "x3", "x4", "y<script>", "y$2", "y{3}"]
    pd.DataFrame(np.hstack([x, y]), columns=columns).to_csv(path, index=False)


def best(sweep):
    return int(
        xr.load_dataset(sweep.results / "selection" / f"{NAME}.nc").posterior.argmax("tacit_dim")
    )


def test_a_data_set_follows_its_files_content(tmp_path):
    section = {"path": "données {1}.csv", "inputs": "x*", "outputs": ["y<script>", "y$*", "y{*"]}
    beside = ForkedSweep(tmp_path / "project", {"datasets": {NAME: section}})
    sweep, table = ForkedSweep(tmp_path), beside.folder / section["path"]

    def run(status=0):
        return sweep.run(None, "--config", "project/config.yaml", status=status)

    assert f"datasets.{NAME}.path" in run(status=2)
    write_table(table, rank=1)
    run()
    assert best(sweep) == 1
    assert (sweep.results / "plots" / f"selection_{NAME}.pdf").exists()
    page = (sweep.results / "report.html").read_text(encoding="utf-8")
    assert NAME in page
    assert "y&lt;script&gt;" in page
    assert "y<script>" not in page

    table.touch()
    assert "Nothing to be done" in run()
    write_table(table, rank=2)
    run()
    assert best(sweep) == 2

    with table.open("a") as file:
        file.write("1,2,3,four,5,6,7\n")
    message = run(status=2).splitlines()[-1]
    assert all(part in message for part in (NAME, "x4", "four"))
    assert best(sweep) == 2

    write_table(table, rank=2)
    beside.configure({"datasets": {"renamed": section}})
    run()
    assert set(sweep.stamps("selection/*")) == {"selection/renamed.nc"}
    assert set(sweep.stamps("plots/*.png")) == {"plots/selection_renamed.png"}
