import errno
import fcntl
import multiprocessing
import os
import socket
import time
from contextlib import contextmanager, suppress

import pytest

from learnbounds.store import layout
from learnbounds.store.lock import locked
from learnbounds.support.errors import InputError

FORK = multiprocessing.get_context("fork")


@pytest.fixture(autouse=True)
def cluster_file_system(monkeypatch):
    """One that has no `flock`."""

    def no_flock(*arguments):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(fcntl, "flock", no_flock)


def refusal(results):
    with pytest.raises(InputError) as raised, locked(results):
        pass
    return str(raised.value)


@contextmanager
def holder(results, host=None):
    """Another process that holds the lock, and is killed at the end of the block."""
    is_held = FORK.Event()

    def hold():
        if host:
            socket.gethostname = lambda: host
        with locked(results):
            is_held.set()
            time.sleep(60)

    process = FORK.Process(target=hold)
    process.start()
    try:
        assert is_held.wait(30)
        yield process
    finally:
        process.kill()
        process.join()


def test_the_lock_excludes_and_is_freed(tmp_path):
    for _ in range(2):
        with locked(tmp_path):
            assert "in use by another run" in refusal(tmp_path)
            assert "in use by another run" in refusal(tmp_path)
    assert not list(tmp_path.glob(".work/*"))


def test_a_live_holder_is_named_and_a_killed_one_is_passed_over(tmp_path):
    with holder(tmp_path) as process:
        assert f"(process {process.pid} on {socket.gethostname()}" in refusal(tmp_path)
    assert (tmp_path / layout.LOCK).exists()
    with locked(tmp_path):
        assert f"(process {os.getpid()} on " in refusal(tmp_path)


def test_another_hosts_lock_is_named_as_the_file_to_delete(tmp_path):
    with holder(tmp_path, host="login-2"):
        pass
    message = refusal(tmp_path)
    assert " on login-2" in message
    assert message.endswith(f"delete {tmp_path / layout.LOCK}")
    (tmp_path / layout.LOCK).unlink()
    with locked(tmp_path):
        pass


def test_a_forked_child_does_not_free_the_lock(tmp_path):
    parent = os.getpid()
    try:
        with locked(tmp_path):
            if child := os.fork():
                os.waitpid(child, 0)
                assert "in use by another run" in refusal(tmp_path)
    finally:
        if os.getpid() != parent:
            os._exit(0)


def test_the_empty_lock_file_of_an_earlier_release_blocks_nothing(tmp_path):
    (tmp_path / ".work").mkdir()
    (tmp_path / ".work/lock").touch()
    with locked(tmp_path):
        pass


def test_of_commands_that_start_together_after_a_kill_only_one_goes_ahead(tmp_path):
    count = 6
    start, end = FORK.Barrier(count), FORK.Barrier(count)

    def contend():
        start.wait(30)
        with suppress(InputError), locked(tmp_path):
            (tmp_path / f"ran-{os.getpid()}").touch()
            end.wait(30)
            return
        end.wait(30)

    with holder(tmp_path):
        pass
    processes = [FORK.Process(target=contend) for _ in range(count)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0] * count
    assert len(list(tmp_path.glob("ran-*"))) == 1
