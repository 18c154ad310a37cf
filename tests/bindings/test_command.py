"""`python -m nearhop`, which is what pip installs as the command, behaves as the native one."""

import os
import signal
import subprocess
import sys

import pytest

PYTHON_COMMAND = [sys.executable, "-m", "nearhop"]


@pytest.fixture(scope="module")
def data(cli, tmp_path_factory):
    path = os.fsencode(tmp_path_factory.mktemp("data")) + b"/not utf-8 \xff.npz"
    subprocess.run([cli.path, "generate", "--nodes", "300", "-o", path], check=True)
    return path


def test_output_and_exit_status_are_the_same(cli, data):
    for arguments, status in ((["--help"], 0), (["info", data, "--json"], 0), (["info", "no"], 2)):
        native, ours = (
            subprocess.run([*command, *arguments], capture_output=True, check=False)
            for command in ([cli.path], PYTHON_COMMAND)
        )
        assert ours.returncode == status
        assert (ours.stdout, ours.stderr) == (native.stdout, native.stderr)


def test_ctrl_c_ends_it_without_a_traceback(data):
    command = [*PYTHON_COMMAND, "train", data, "--epochs", "100000000", "--patience", "0"]
    # A shell that runs the tests in the background has them ignore the signal.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        signal.signal(signal.SIGINT, before)
        process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert b"Traceback" not in process.stderr.read()
    assert process.returncode == -signal.SIGINT


def test_a_closed_pipe_ends_it_quietly(data):
    reader, writer = os.pipe()
    os.close(reader)
    command = [*PYTHON_COMMAND, "info", data]
    result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert (result.returncode, result.stderr) == (-signal.SIGPIPE, b"")
