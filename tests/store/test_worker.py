"""What passes between a worker and its supervisor, when cells are many, large or cut short."""

from learnbounds.store.shards import Shard
from sweeps import Lab


def stored(lab):
    """The stored value for each x."""
    values = {}
    for shard in map(Shard, lab.shards()):
        values.update(zip(shard.coordinates["x"].tolist(), shard.values("value"), strict=True))
    return values


def test_a_worker_that_dies_or_hangs_in_mid_message_loses_only_that_cell(tmp_path):
    lab = Lab(tmp_path)
    # The cell finds its worker's pipe, and leaves the start of a message in it.
    body = """
        if x in (2, 4):
            frame = sys._getframe()
            while "answers" not in frame.f_locals:
                frame = frame.f_back
            os.write(frame.f_locals["messages"].fileno(), (1000).to_bytes(4) + b"half")
            if os.fork() == 0 or x == 4:  # The child keeps the pipe open.
                Path("absent").exists()
                time.sleep(600)
            os._exit(3)
        return x
    """
    lab.define(body)
    output = lab.simulate("--cell-timeout", 1.5, x=[1, 2, 3, 4, 5], status=1)
    assert "own failed at x=2: its process exited with status 3" in output
    assert "own failed at x=4: it ran past the cell_timeout of 1.5 seconds" in output
    assert stored(lab) == {1: 1, 3: 3, 5: 5}


def test_among_results_that_are_sent_together_a_fault_costs_only_its_own_cell(tmp_path):
    lab = Lab(tmp_path)
    body = """
        if x == 1300: raise ValueError
        if x == 1500: os._exit(3)
        return x
    """
    lab.define(body, options="seconds=1e-5")
    output = lab.simulate(x={"start": 1, "stop": 2800}, status=1)
    assert "own failed at x=1300: ValueError" in output
    assert "own failed at x=1500: its process exited with status 3" in output
    assert stored(lab) == {x: x for x in range(1, 2801) if x not in (1300, 1500)}


def test_results_that_are_larger_than_the_pipe_arrive_whole(tmp_path):
    lab = Lab(tmp_path)
    lab.define("return xarray.DataArray(np.full(300_000, x), dims='i')", "import xarray")
    lab.simulate(x=[1, 2])
    assert {x: array.values.sum() for x, array in stored(lab).items()} == {1: 300_000, 2: 600_000}
