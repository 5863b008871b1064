import numpy as np
import pytest

from flycircuit import (
    LSH,
    BioHash,
    FlycircuitError,
    FlyHash,
    HammingIndex,
    Protocol,
    SoftHash,
    SpikingSoftHash,
    expected_counts,
    simulate,
)
from flycircuit.analysis.responses import count_table
from flycircuit.spiking import runner
from flycircuit.support import resources


@pytest.mark.parametrize("kind", [SoftHash, SpikingSoftHash, BioHash, FlyHash, LSH])
def test_a_million_kcs_on_cifar_are_refused_with_the_estimate(kind, monkeypatch):
    monkeypatch.setenv("FLYCIRCUIT_MAX_MEMORY", "16 GB")
    with pytest.raises(FlycircuitError, match=r"about \d\d.*GB.*limit is 16 GB.*MAX_MEMORY"):
        kind(10**6).fit(np.ones((100, 3072), np.uint8))


def test_so_are_too_many_trials_and_neighbours(fly, odours, monkeypatch):
    monkeypatch.setenv("FLYCIRCUIT_MAX_MEMORY", "50MB")
    rows, codes = np.tile(odours, (200, 1)), np.ones((2000, 1))
    for job in (
        lambda: simulate(fly, rows),
        lambda: expected_counts(fly, rows),
        lambda: count_table(np.ones((500, 2000)), range(500)),
        lambda: count_table(np.ones((100, 2000)), range(100), held=40_000_000),
        lambda: Protocol(odours, repeats=10**9),
        lambda: HammingIndex(codes).search(codes, 2000),
    ):
        with pytest.raises(FlycircuitError, match=r"limit is 0\.05 GB"):
            job()
    monkeypatch.setenv("FLYCIRCUIT_MAX_MEMORY", "1g")
    assert HammingIndex(codes).search(codes, 2000)[0].shape == (2000, 2000)
    monkeypatch.setenv("FLYCIRCUIT_MAX_MEMORY", "64")
    with pytest.raises(FlycircuitError, match="a size such as 64GB"):
        expected_counts(fly, odours)


def test_spikes_count_against_the_limit_as_they_come(fly, odours, monkeypatch):
    busy = fly.replace({"apl.gain": 0, "kc.threshold": 0})
    monkeypatch.setattr(runner, "MOST_TRIALS", 2)
    monkeypatch.setenv("FLYCIRCUIT_MAX_MEMORY", "12MB")
    assert len(simulate(busy, odours[98:100]).spikes["KC"].cell) > 30_000
    for trials in (odours[50:110], Protocol(odours[98:99], duration="30 s")):  # in all, and at once
        with pytest.raises(FlycircuitError, match=r"spikes needs more memory.*0\.012 GB"):
            simulate(busy, trials)


@pytest.fixture
def uncached(monkeypatch):
    monkeypatch.setattr(resources, "_available_memory", resources._available_memory.__wrapped__)


def test_the_limit_sees_containers(tmp_path, monkeypatch, uncached):
    monkeypatch.setattr(resources.os, "environ", {})
    monkeypatch.setattr(resources, "_CGROUPS", tmp_path)
    monkeypatch.setattr(resources, "_PROCESS_CGROUPS", tmp_path / "own")
    files = {"job/step/memory.max": "max", "job/memory.max": "900000000"}
    files["memory/memory.limit_in_bytes"] = "800000000"
    files |= {"job/slowed/memory.max": "max", "job/slowed/memory.high": "700000000"}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    groups = {"0::/job/step": 9e8, "0::/job/slowed/a": 7e8, "3:cpu:/a\n4:memory:/docker/abc": 8e8}
    for own, limit in groups.items():
        (tmp_path / "own").write_text(own)
        assert resources.memory_limit() == 0.8 * limit


@pytest.mark.parametrize(
    "job",
    [
        {"MEM_PER_NODE": "400"},
        {"MEM_PER_CPU": "100", "CPUS_ON_NODE": "4"},
        {"MEM_PER_GPU": "400"},
        {"MEM_PER_GPU": "200", "GPUS_ON_NODE": "2", "GPUS": "8", "MEM_PER_NODE": "0"},
        {"MEM_PER_GPU": "200", "JOB_GPUS": "0,3"},
        {"MEM_PER_GPU": "200", "GPUS": "a100:2"},
    ],
)
def test_the_limit_sees_slurm(job, monkeypatch, uncached):
    monkeypatch.setattr(resources.os, "environ", {f"SLURM_{name}": n for name, n in job.items()})
    assert resources.memory_limit() == 0.8 * 400 * 2**20
