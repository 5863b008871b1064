import os
import re
import signal
import subprocess
import sys
import time

import pandas as pd
import psutil
import pytest

from flycircuit.cli import main


@pytest.fixture
def names():
    return ["=A1", "$x_1$ 50%", "NA", "007", "$^$"]


@pytest.fixture
def printed(capsys):
    """Output and errors, without the progress bars that a slow machine draws."""

    def read():
        out, err = capsys.readouterr()
        return out, re.sub(r"\r.*\n?", "", err)

    return read


@pytest.fixture
def run(tmp_path, monkeypatch, printed, digits, names):
    """Runs a command in an empty folder that holds mine.csv, and returns what it printed."""
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame(digits[:5], names).add_prefix("pixel ")
    table.to_csv("mine.csv", index_label="name")

    def command(line, *more, status=0):
        assert main([*line.split(), *more]) == status
        out, err = printed()
        if status:
            assert err.startswith("error: ") and err.count("\n") == 1
        assert "warning" not in err
        return err if status else out

    return command


@pytest.fixture
def wait_until():
    def wait(condition):
        deadline = time.monotonic() + 240
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.01)

    return wait


@pytest.fixture
def start(run):
    """Starts a command in a process of its own, which keeps its progress at every step."""
    script = (
        "import sys, flycircuit.cli as c, flycircuit.support.storage as r; r.INTERVAL = 0; "
        "sys.exit(c.main())"
    )
    started = []

    def command(line, **environment):
        words, env = (
            [sys.executable, "-c", script, *line.split(), "--quiet"],
            os.environ | environment,
        )
        # A background job ignores Ctrl+C, and the command would inherit that.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        started.append(psutil.Popen(words, stderr=subprocess.PIPE, text=True, env=env))
        return started[-1]

    yield command
    for process in started:
        if process.poll() is None:
            process.kill()
        process.stderr.close()
        process.wait()
