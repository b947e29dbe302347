"""The command as a process: pipes, signals, disks, locales and the network."""

import os
import platform
import select
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pytest

from samples import captions

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's signals and limits")
S2S = [sys.executable, "-m", "s2s_export"]
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}

# A seccomp filter: the kernel kills the process as soon as any code in it makes an IP socket.
KILL_ON_IP_SOCKET = """
import ctypes, struct
LOAD, IF_EQUAL, RETURN, SOCKET = 0x20, 0x15, 0x06, 41
steps = [(LOAD, 0, 0, 0), (IF_EQUAL, 0, 4, SOCKET), (LOAD, 0, 0, 16), (IF_EQUAL, 1, 0, 2),
         (IF_EQUAL, 0, 1, 10), (RETURN, 0, 0, 0x80000000), (RETURN, 0, 0, 0x7FFF0000)]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
prctl = ctypes.CDLL(None).prctl
assert prctl(38, 1, 0, 0, 0) == 0 and prctl(22, 2, struct.pack("HP", len(steps), ctypes.addressof(code))) == 0
"""


@pytest.fixture
def lines(tmp_path):
    (tmp_path / "lines").write_text("\n".join(captions(5000)), "utf-8")
    return tmp_path / "lines"


def test_an_output_that_names_an_input_is_refused(refused, lines, tmp_path):
    before = lines.read_bytes()
    (tmp_path / "link").symlink_to(lines)
    assert "also an input" in refused("translate", "-i", lines, "-o", tmp_path / "link")
    assert "also an input" in refused("score", "--source", lines, "--target", lines, "-o", lines)
    with lines.open("rb") as source, lines.open("ab") as appended:
        assert (
            subprocess.run(
                [*S2S, "translate"], stdin=source, stdout=appended, stderr=subprocess.PIPE
            ).returncode
            == 1
        )
    assert lines.read_bytes() == before


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_ends_a_long_job_and_leaves_the_old_output(lines, tmp_path, number):
    (output := tmp_path / "out").write_text("old")
    endless = ["--beam-size", "256", "--batch-size", "8", "--threads", "3"]
    hears_ctrl_c = partial(
        signal.signal, signal.SIGINT, signal.SIG_DFL
    )  # a shell's background jobs ignore it
    command = [*S2S, "translate", "-i", lines, "-o", output, *endless]
    with subprocess.Popen(command, preexec_fn=hears_ctrl_c, **PIPES) as job:
        try:
            threads, deadline = Path(f"/proc/{job.pid}/task"), time.monotonic() + 60
            while len(list(threads.iterdir())) < 3 or not list(tmp_path.glob(".out.*")):
                assert job.poll() is None and time.monotonic() < deadline, "the job did not start its work"
                time.sleep(0.02)
            job.send_signal(number)
            assert job.communicate(timeout=60)[1].strip() == b""
        finally:
            job.kill()
    assert job.returncode != 0
    assert output.read_text() == "old"
    assert number == signal.SIGKILL or not list(tmp_path.glob(".out.*"))


def test_a_full_disk_leaves_the_old_output(tmp_path):
    (output := tmp_path / "out").write_text("old")
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10)); import s2s_export.__main__"
    result = subprocess.run([sys.executable, "-Bc", limit, "translate", *captions(3), "-o", output], **PIPES)
    assert (result.returncode, len(result.stderr.splitlines())) == (1, 1)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out", "old")]
    with open("/dev/full", "wb") as full:  # noqa: PTH123
        result = subprocess.run([*S2S, "translate", "Hund"], stdout=full, stderr=subprocess.PIPE)
    assert (result.returncode, len(result.stderr.splitlines())) == (1, 1)


@pytest.mark.parametrize("command", ["translate -i LINES", "score --source LINES --target LINES", "info"])
def test_a_disk_that_fills_under_unbuffered_output_is_an_error(s2s, tmp_path, command):
    (tmp_path / "lines").write_text("\n".join(captions(20)), "utf-8")
    arguments = [str(tmp_path / "lines") if word == "LINES" else word for word in command.split()]
    size = len(s2s(*arguments)[1].encode()) - 3  # so that the last write is cut, and no later one fails
    limit = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({size}, {size}))"
    with (tmp_path / "out").open("wb") as output:
        program = [sys.executable, "-uBc", f"{limit}; import s2s_export.__main__", *arguments]
        result = subprocess.run(program, stdout=output, stderr=subprocess.PIPE, timeout=120)
    assert (result.returncode, len(result.stderr.splitlines())) == (1, 1)


def test_standard_output_by_name_is_appended_to(tmp_path):
    (log := tmp_path / "log").write_text("old\n")
    with log.open("ab") as appended:
        subprocess.run([*S2S, "translate", "-o", "/dev/stdout", "Ein Hund."], stdout=appended, check=True)
    assert log.read_text() == "old\nA dog.\n"


def test_a_first_line_too_short_for_a_byte_order_mark_is_answered():
    with subprocess.Popen([*S2S, "translate"], stdin=subprocess.PIPE, bufsize=0, **PIPES) as job:
        job.stdin.write(b"\n")
        assert select.select([job.stdout], [], [], 60)[0]
        assert job.stdout.readline() == b"\n"


def test_a_closed_pipe_ends_quietly():
    with subprocess.Popen([*S2S, "translate", "Ein Hund."], **PIPES) as job:
        job.stdout.close()
        assert job.communicate(timeout=60)[1] == b""


@pytest.mark.parametrize(
    "locale", [{"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0"}, {"PYTHONIOENCODING": "cp1252"}]
)
def test_any_locale_gives_the_same_utf8(s2s, locale):
    arguments = ["translate", "--format", "jsonl", "Ein Mädchen im Café 🙂."]
    result = subprocess.run([*S2S, *arguments], env=os.environ | {"PYTHONUTF8": "0"} | locale, **PIPES)
    assert result.stdout.decode() == s2s(*arguments)[1]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the filter holds x86-64's call numbers")
def test_a_default_run_makes_no_ip_socket():
    def status(program, *arguments):
        default = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
        command = [sys.executable, "-c", KILL_ON_IP_SOCKET + program, *arguments]
        return subprocess.run(command, env=default, **PIPES).returncode

    assert status("import socket; socket.socket()") == -signal.SIGSYS
    assert status("import s2s_export.__main__", "translate", *captions(40)) == 0
