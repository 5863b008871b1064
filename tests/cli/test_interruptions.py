"""Stopped runs, full disks and damaged caches."""

import errno
import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from flycircuit import (
    FlycircuitError,
    FlycircuitWarning,
    Model,
    Protocol,
    checkpoints,
    simulate,
    train,
)
from flycircuit.cli import main
from flycircuit.spiking import cache, runner
from flycircuit.support import storage

pytestmark = pytest.mark.commands


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(storage, "INTERVAL", 0)
    monkeypatch.setattr(runner, "MOST_CHUNK_STEPS", 1500)


TASKS = {
    "spikes": lambda fly, x: train(fly, x[:3]).weights,
    "online": lambda fly, x: train(fly, x[:3], engine="rate").weights,
    "batch": lambda fly, x: train(fly.replace(BATCHES), x[:6], engine="rate").weights,
    "frozen": lambda fly, x: simulate(fly, x[:8]).apl,
    "carried": lambda fly, x: simulate(fly, Protocol(x[:8], carry=True)).apl,
}
BATCHES = {"plasticity.rate_schedule": "batch", "learning.adaptation": 0, "batch.size": 2}


@pytest.mark.parametrize("task", TASKS.values(), ids=TASKS)
def test_work_goes_on_from_a_checkpoint(task, fly, odours, tmp_path, monkeypatch, small_chunks):
    saves, write, stop = [], storage.write_archive, None

    def counted(*arguments):
        if len(saves) == stop:
            raise KeyboardInterrupt
        saves.append(write(*arguments))

    monkeypatch.setattr(storage, "write_archive", counted)
    with checkpoints(tmp_path / "kept"):
        unbroken = task(fly, odours)
    total, saves, stop = len(saves), [], 2
    with pytest.raises(KeyboardInterrupt), checkpoints(tmp_path / "kept"):
        task(fly, odours)
    stop = None
    with checkpoints(tmp_path / "kept"):
        other = task(fly, odours[::-1])  # another job takes nothing from them
        assert np.array_equal(task(fly, odours), unbroken)
    assert len(saves) == 2 * total and not np.array_equal(other, unbroken)
    assert not (tmp_path / "kept").exists()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_command_finishes_as_an_unbroken_one(stop, run, start, wait_until):
    line = "train --engine rate --set online.epochs=4 --out"
    process = start(f"{line} stopped")
    wait_until(lambda: any(Path("stopped/.checkpoints").glob("checkpoint-*")))
    process.send_signal(stop)
    assert process.wait() != 0 and "no finished run" in run("plot stopped", status=1)
    run(f"{line} stopped"), run(f"{line} whole")
    assert sorted(os.listdir("stopped")) == sorted(os.listdir("whole"))  # noqa: PTH208
    assert np.array_equal(*(Model.load(f"{n}/model.npz").weights for n in ("stopped", "whole")))


def test_a_run_stopped_while_its_files_move_is_not_whole(run, monkeypatch):
    line, move = "simulate --engine rate --limit 3 --out out", Path.replace

    def stop_at_the_figure(source, target):
        if Path(target) == Path("out/figure.png"):
            raise KeyboardInterrupt
        return move(source, target)

    run(line)
    with monkeypatch.context() as patched:
        patched.setattr(Path, "replace", stop_at_the_figure)
        assert main([*line.split(), "--overwrite"]) == 130
    assert Path("out/counts.npy").exists() and not Path("out/run.json").exists()
    assert main(line.split()) == 0


def test_ctrl_c_ends_the_compilers(start, wait_until, tmp_path):
    process = start("simulate --limit 2 --out out", FLYCIRCUIT_CACHE=str(tmp_path / "cache"))
    wait_until(lambda: len(process.children(recursive=True)) > 1)  # g++ and cc1plus
    children = process.children(recursive=True)
    process.send_signal(signal.SIGINT)
    assert process.wait() == 130
    wait_until(lambda: not any(c.is_running() and c.status() != "zombie" for c in children))
    assert not any(tmp_path.glob("cache/builds/*/checksum"))


def test_a_full_disk_gets_one_line_and_keeps_the_earlier_run(run, monkeypatch):
    run("simulate --engine rate --limit 3 --out out")
    before = {file: file.read_bytes() for file in Path("out").iterdir()}

    def full(*_, **__):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(np, "savez", full)
    said = run("simulate --engine rate --limit 4 --out out --overwrite", status=1)
    assert said == "error: out: No space left on device\n"
    assert {file: file.read_bytes() for file in Path("out").iterdir()} == before


def test_results_that_were_not_all_written_are_dropped(fly, odours, monkeypatch):
    execute = runner.Runner._execute

    def lose_spikes(self, command, folder):
        execute(self, command, folder)
        (folder / "outputs").write_bytes((folder / "outputs").read_bytes()[:-9])

    monkeypatch.setattr(runner.Runner, "_execute", lose_spikes)
    with pytest.raises(FlycircuitError, match="cut short"):
        simulate(fly, odours[:3])


def test_a_damaged_build_is_made_again_once_for_two_callers(fly, odours, tmp_path, monkeypatch):
    expected, compiled = simulate(fly, odours[:3]).counts(), []
    good = cache.cache_folder() / "builds"
    shutil.copytree(good, tmp_path / "builds")
    for file in tmp_path.glob("builds/*/main"):
        file.write_bytes(b"\1" * file.stat().st_size)

    def restore(shape, program):
        compiled.append(shutil.copytree(good / program.name, program, dirs_exist_ok=True))

    monkeypatch.setenv("FLYCIRCUIT_CACHE", str(tmp_path))
    monkeypatch.setattr(cache, "_compile", restore)
    with pytest.warns(FlycircuitWarning, match="damaged"), ThreadPoolExecutor(2) as pool:
        both = list(pool.map(lambda _: simulate(fly, odours[:3]).counts(), range(2)))
    assert len(compiled) == 1 and np.array_equal(both, [expected] * 2)
