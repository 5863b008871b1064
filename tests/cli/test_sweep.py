import logging
import os
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from distributed import LocalCluster

from flycircuit import Circuit, expected_counts, simulate

pytestmark = pytest.mark.commands

SWEEP = """
engine = ["spiking", "rate"]
limit = 12
seeds = 2

[grid]
apl.gain = [0, 1, -1]
"readout.tau" = ["0.05 s", "70 ms"]
"""


@pytest.fixture
def table(run):
    Path("s.toml").write_text(SWEEP)
    assert "8 failed: apl.gain cannot be negative" in run("sweep s.toml --out one --quiet")
    return Path("one/sweep.csv").read_text()


def test_rows_are_the_engines_own_and_are_never_run_again(run, table, odours):
    rows = pd.read_csv("one/sweep.csv").set_index(["apl.gain", "readout.tau", "engine", "seed"])
    circuit = Circuit.load("fly").replace({"apl.gain": 0, "wiring.seed": 1})
    counts = simulate(circuit, odours[:12], seed=1).counts()
    assert counts.any()
    spiking, rate = (rows.loc[0, "50 ms", engine, 1] for engine in ("spiking", "rate"))
    assert spiking["responding_percent"] == pytest.approx(100 * np.mean(counts > 0))
    assert rate["spikes"] == pytest.approx(expected_counts(circuit, odours[:12]).sum() / 12, 1e-5)
    assert np.isnan(rate["responding_percent"])

    next(Path("one/points").iterdir()).write_text('{"form')
    assert "24 points, of which 15 were finished" in run("sweep s.toml --out one")
    assert Path("one/sweep.csv").read_text() == table
    Path("s.toml").write_text(SWEEP.replace("-1]", "2]"))
    assert "24 points, of which 16 were finished" in run("sweep s.toml --out one")
    assert "--overwrite" in run("sweep s.toml --out one --engine rate", status=1)
    run("plot one --out f.svg")
    assert "readout.tau = 70 ms, rate engine" in Path("f.svg").read_text()


def test_two_cores_give_the_same_table_after_ctrl_c(run, table, start, wait_until):
    process = start("sweep s.toml --out two --jobs 2")
    wait_until(lambda: any(Path("two/points").glob("[!.]*.json")))
    children = process.children(recursive=True)
    process.send_signal(signal.SIGINT)
    assert (process.stderr.read().strip(), process.wait()) == ("error: interrupted", 130)
    wait_until(lambda: not any(c.is_running() and c.status() != "zombie" for c in children))
    assert not Path("two/run.json").exists()
    assert start("sweep s.toml --out two --jobs 2").wait() == 0
    assert Path("two/sweep.csv").read_text() == table


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::UserWarning")
def test_a_cluster_gives_the_same_table_though_a_worker_is_killed(table, start, wait_until):
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        cluster.get_client() as client,
    ):
        workers = client.run(os.getpid)
        process = start(f"sweep s.toml --out dask --scheduler {cluster.scheduler_address}")
        wait_until(lambda: any(Path("dask/points").glob("[!.]*.json")))
        busy = next(address for address, tasks in client.processing().items() if tasks)
        os.kill(workers[busy], signal.SIGKILL)
        assert (process.stderr.read(), process.wait()) == ("", 0)
    assert Path("dask/sweep.csv").read_text() == table


def test_no_logger_of_dask_reports_what_it_recovers_from(run):
    Path("s.toml").write_text(SWEEP)
    assert "no Dask scheduler" in run("sweep s.toml --out o --scheduler nowhere://", status=1)
    names = [n for n in logging.root.manager.loggerDict if n.startswith(("distributed", "tornado"))]
    assert "distributed.client" in names
    assert [name for name in names if logging.getLogger(name).isEnabledFor(logging.ERROR)] == []


def test_a_setting_may_be_idle_at_some_points(run):
    grid = "[grid]\ninput.transform = ['receptors', 'pn_rates']\nln_pn.weight = [0, 4]"
    Path("s.toml").write_text(f"model = 'adult'\nengine = 'rate'\nlimit = 3\n{grid}")
    run("sweep s.toml --out out")
    assert pd.read_csv("out/sweep.csv")["spikes"].notna().all()


def test_commands_refuse_a_setting_that_another_switches_off(run):
    rates = "--set input.transform=pn_rates --set ln_pn.weight=0"
    for line in (
        f"simulate adult {rates}",
        "simulate adult --set pn.adaptation=0 --set pn.adaptation_tau=1s",
        "simulate flywire --set wiring.seed=1",
        "fit fly --parameter kc.threshold --coding-level 0.05 --set online.epochs=1",
    ):
        assert "has no effect" in run(f"{line} --out out", status=1)


def test_an_odour_means_the_row_of_a_runs_own_table(run, odours):
    pd.DataFrame(odours[[3, 98]], ["pear", "ethyl acetate"]).to_csv("own.csv", header=False)
    run("simulate fly --input own.csv --engine rate --out first")
    run("simulate first --engine rate --out second --odour pear --odour", "Ethyl acetate")
    for first, second in zip(
        np.load("first/counts.npy"), np.load("second/counts.npy"), strict=True
    ):
        assert np.corrcoef(first, second)[0, 1] > 0.99


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("seed = 3", "did you mean 'seeds'"),
        ("[grid]\napl.gian = [1]", "did you mean 'apl.gain'"),
        ("[grid]\napl.gain = [1]\nseeds = 3", "seeds must come before"),
        ("[grid]\napl.gain = []", "one or more values"),
        ("[grid]\nonline.epochs = [1, 2]", "no effect"),
        ("model = 'adult'\n[grid]\nkc_apl.length = ['9 um', '90 um']", "no effect"),
        ("model = 'flywire'\nengine = 'rate'\nseeds = 3", "seeds has no effect"),
        ("[set]\napl.gain = 1\n[grid]\napl.gain = [0]", "in both"),
        ("seeds = 1000000000", "at most 100,000 points"),
        ("format = 2", "upgrade flycircuit"),
        ("[grid]\nreadout.tau = [20]", "every point failed"),
    ],
)
def test_a_faulty_file_gets_one_line(run, text, cause):
    Path("s.toml").write_text(text)
    assert cause in run("sweep s.toml --out out", status=1)
