"""What a save does to whatever is at its path."""

import errno
import io
import os
import shutil
import signal
import stat
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest
from echocast import load
from echocast._base import outputs
from matplotlib.figure import Figure
from support import network

pytestmark = pytest.mark.skipif(
    sys.platform == "win32", reason="owners, pipes and signals of POSIX"
)
as_root = pytest.mark.skipif(sys.platform == "win32" or os.getuid() != 0, reason="it needs root")


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "kept"
    path.write_bytes(b"old content")
    return path


@pytest.fixture(params=["unnamed", "no links", "portable"])
def _each_way(request, monkeypatch):
    if request.param == "portable":
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    elif request.param == "no links":
        monkeypatch.setattr(os, "link", failing(errno.EPERM))


each_way = pytest.mark.usefixtures("_each_way")


def failing(code):
    def fail(*arguments, **options):
        raise OSError(code, os.strerror(code))

    return fail


def write(path, content=b"new"):
    with outputs.replacing(path) as file:
        file.write(content)


def identity(path):
    status = path.stat()
    return status.st_uid, status.st_gid, status.st_mode


def python(script, *arguments, **options):
    code = "import os, signal, sys\nfrom echocast._base import outputs\n" + textwrap.dedent(script)
    return subprocess.run([sys.executable, "-c", code, *arguments], timeout=60, **options)


@each_way
def test_a_file_is_replaced_in_one_step_and_keeps_its_mode(path):
    path.chmod(0o640)
    os.utime(path, (0, 0))
    before = identity(path)
    with path.open("rb") as reader:
        write(path)
        assert reader.read() == b"old content"
    assert (path.read_bytes(), identity(path)) == (b"new", before)
    assert path.stat().st_mtime > 0
    assert list(path.parent.iterdir()) == [path]


@each_way
def test_a_new_file_has_the_usual_mode(path):
    write(path.with_name("new"))
    assert identity(path.with_name("new")) == identity(path)


@as_root
@each_way
def test_a_file_of_another_owner(path):
    os.chown(path, 1234, 5678)
    write(path)
    assert (path.read_bytes(), identity(path)[:2]) == (b"new", (1234, 5678))


@as_root
@pytest.mark.parametrize("folder_mode", ["777", "1777", "755"])
def test_a_user_who_may_write_the_file_but_not_give_it_away(path, folder_mode):
    path.parent.chmod(int(folder_mode, 8))
    os.chown(path, 1234, 5678)
    path.chmod(0o664)
    before = identity(path)
    script = """
        os.chroot(sys.argv[1])  # the folders above it are closed to other users
        os.setgroups([5678])
        os.setuid(4321)
        with outputs.replacing("/kept") as file:
            file.write(b"new")
    """
    python(script, path.parent, check=True)
    assert (path.read_bytes(), identity(path)) == (b"new", before)
    assert list(path.parent.iterdir()) == [path]


@each_way
@pytest.mark.parametrize("content", [b"", b"new", b"new and longer than the old"])
def test_a_file_that_is_a_mount_point(path, monkeypatch, content):
    monkeypatch.setattr(Path, "replace", failing(errno.EBUSY))
    write(path, content)
    assert path.read_bytes() == content
    assert list(path.parent.iterdir()) == [path]


def test_a_full_disk_while_writing_in_place(path, monkeypatch):
    def fill_the_disk(content, file):
        file.write(content.read(2))
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(outputs, "_swap", failing(errno.EPERM))
    monkeypatch.setattr(shutil, "copyfileobj", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        write(path, b"new and longer than the old")
    assert path.read_bytes() == b"old content"


@pytest.mark.parametrize("mode", [0o444, 0o464, 0o400])
def test_a_read_only_file(path, mode):
    path.chmod(mode)
    with pytest.raises(PermissionError, match=r"kept: it is read-only\. Make it writable"):
        network().save(path)
    assert path.read_bytes() == b"old content"


def test_a_symbolic_link_is_followed_and_a_hard_link_keeps_the_old_content(path):
    link, backup, dangling = (path.with_name(name) for name in ("link", "backup", "dangling"))
    link.symlink_to(path.name)
    backup.hardlink_to(path)
    dangling.symlink_to("absent")
    write(link)
    write(dangling)
    assert link.is_symlink()
    assert path.read_bytes() == path.with_name("absent").read_bytes() == b"new"
    assert backup.read_bytes() == b"old content"


@pytest.mark.parametrize("mode", ["ab", "wb"])
def test_standard_output_that_the_shell_sent_to_a_file(path, mode):
    script = """
        for name in "/dev/stdout", "/dev/fd/1":
            print("before", end=" ")
            with outputs.replacing(name) as file:
                file.write(b"new ")
        print("after", end="")
    """
    with path.open(mode) as log:
        python(script, stdout=log, check=True)
    kept = b"old content" if mode == "ab" else b""
    assert path.read_bytes() == kept + b"before new before new after"


def test_a_descriptor_that_is_closed_or_only_read(path):
    with path.open("rb") as file:
        for number in file.fileno(), 9999:
            with pytest.raises(OSError, match="not open for writing"):
                write(f"/dev/fd/{number}")
    assert path.read_bytes() == b"old content"


def test_a_model_goes_through_a_named_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with ThreadPoolExecutor(1) as thread:
        loaded = thread.submit(load, pipe)
        network(N_units=7).save(pipe)
    assert loaded.result().N_units == 7
    assert pipe.is_fifo()


def test_tables_and_plots_go_through_a_pipe():
    table = pd.DataFrame({"a": [1.5]})
    reading, writing = os.pipe()
    with outputs.replacing(f"/dev/fd/{writing}") as file:
        table.to_parquet(file)
    assert pd.read_parquet(io.BytesIO(os.read(reading, 2**16))).equals(table)
    with outputs.replacing(f"/dev/fd/{writing}") as file:
        Figure((1, 1)).savefig(file, format="pdf")
    assert os.read(reading, 2**16).startswith(b"%PDF")
    os.close(reading)
    os.close(writing)


def test_a_device_is_written_to():
    screen, terminal = os.openpty()
    write(os.ttyname(terminal))
    assert os.read(screen, 3) == b"new"
    assert stat.S_ISCHR(os.stat(os.ttyname(terminal)).st_mode)
    assert not outputs.is_plain(os.devnull)
    os.close(screen)
    os.close(terminal)


@pytest.mark.parametrize("prepare", ["", "os.__dict__.pop('O_TMPFILE', None)"])
@pytest.mark.parametrize(("moment", "left"), [("writing", b"old content"), ("renaming", b"new")])
def test_sigterm_in_a_script_with_no_handler(path, prepare, moment, left):
    script = f"""
        {prepare}
        def end_at(moment):
            if moment == sys.argv[2]:
                os.kill(os.getpid(), signal.SIGTERM)

        sys.addaudithook(lambda event, _: event == "os.rename" and end_at("renaming"))
        with outputs.replacing(sys.argv[1]) as file:
            file.write(b"new")
            end_at("writing")
    """
    assert python(script, path, moment).returncode == -signal.SIGTERM
    assert path.read_bytes() == left
    assert list(path.parent.iterdir()) == [path]


def test_a_handler_runs_once_the_file_is_in_place_and_stays_set(path, monkeypatch):
    seen, replace = [], Path.replace

    def handler(number, frame):
        seen.append(path.read_bytes())

    def interrupted(draft, target):
        signal.raise_signal(signal.SIGHUP)
        replace(draft, target)

    monkeypatch.setattr(Path, "replace", interrupted)
    others = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    previous = signal.signal(signal.SIGHUP, handler)
    write(path)
    assert signal.signal(signal.SIGHUP, previous) is handler
    assert others == [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    assert seen == [b"new"]


def test_saving_from_another_thread(path):
    with ThreadPoolExecutor(1) as thread:
        thread.submit(write, path).result()
    assert path.read_bytes() == b"new"


@pytest.mark.parametrize(
    ("name", "error", "message"),
    [
        (None, TypeError, "path must be a file name, got None"),
        (1, TypeError, "path must be a file name, got 1"),
        ("", ValueError, "cannot be the name of a file"),
        ("a\0b", ValueError, "cannot be the name of a file"),
        (".", IsADirectoryError, "it is a folder"),
        ("absent/", IsADirectoryError, "it is a folder"),
        ("kept/model", FileNotFoundError, "create the folder"),
        ("loop", OSError, "Give another path"),
        ("long" * 99, OSError, "Give another path"),
    ],
)
def test_wrong_paths(path, monkeypatch, name, error, message):
    monkeypatch.chdir(path.parent)
    Path("loop").symlink_to("loop")
    with pytest.raises(error, match=message):
        network().save(name)
