import errno
import fcntl
import socket
import subprocess
import sys

import psutil
import pytest

from learnbounds.store.lock import locked
from learnbounds.support.errors import InputError
from sweeps import ROOT, wait_until

HOLD = """
import fcntl, pathlib, sys
from learnbounds.store.lock import locked

def no_flock(*arguments):
    raise OSError(37, "No locks available")

if sys.argv[2] == "False":
    fcntl.flock = no_flock
with locked(pathlib.Path(sys.argv[1])):
    print("held", flush=True)
    sys.stdin.read()
"""


def lose_flock(monkeypatch, number=errno.ENOLCK):
    def fail(*arguments):
        raise OSError(number, "no flock")

    monkeypatch.setattr(fcntl, "flock", fail)


def refusal(results):
    with pytest.raises(InputError) as raised, locked(results):
        pass
    return str(raised.value)


@pytest.mark.parametrize("number", [None, errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP, 524])
def test_the_lock_excludes_and_is_freed_whatever_flock_answers(tmp_path, monkeypatch, number):
    if number:
        lose_flock(monkeypatch, number)
    for _ in range(2):
        with locked(tmp_path):
            assert "in use by another run" in refusal(tmp_path)
            assert "in use by another run" in refusal(tmp_path)
    assert [path.name for path in tmp_path.glob(".work/*")] == ["lock"]


@pytest.mark.parametrize("holder_has_flock", [True, False])
@pytest.mark.parametrize("has_flock", [True, False])
def test_a_live_holder_is_named_and_a_killed_one_is_not(
    tmp_path, monkeypatch, holder_has_flock, has_flock
):
    if not has_flock:
        lose_flock(monkeypatch)
    command = [sys.executable, "-c", HOLD, tmp_path, str(holder_has_flock)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=ROOT / "workflow", **pipes) as holder:
        assert holder.stdout.readline() == b"held\n"
        assert f"(process {holder.pid} on {socket.gethostname()})" in refusal(tmp_path)
        holder.kill()
        wait_until(lambda: psutil.Process(holder.pid).status() == psutil.STATUS_ZOMBIE)
        with locked(tmp_path):
            assert len(list(tmp_path.glob(".work/lock.*"))) == 1


def test_another_hosts_mark_is_named_as_the_file_to_delete(tmp_path, monkeypatch):
    lose_flock(monkeypatch)
    mark = tmp_path / ".work" / "lock.mark-4321-1700000000-login-2"
    mark.parent.mkdir()
    mark.touch()
    message = refusal(tmp_path)
    assert "host login-2" in message
    assert message.endswith(f"delete {mark}")
    # The same number on this host, for a process that started at another time.
    mark.rename(mark.with_name(f"lock.mark-1-1-{socket.gethostname()}"))
    with locked(tmp_path):
        assert len(list(tmp_path.glob(".work/lock.*"))) == 1
