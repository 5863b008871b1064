"""Run a network's trials in chunks, each in a process of its own.

That process is the compiled program or, where there is no compiler, a worker that runs Brian2.
"""

import functools
import json
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from tqdm import tqdm

from flycircuit.model.trials import Trials
from flycircuit.parts.compose import Network
from flycircuit.spiking import cache
from flycircuit.spiking.shape import MOST_TRIALS, as_brian_holds, shape_of
from flycircuit.support.errors import FlycircuitError, warn
from flycircuit.support.resources import out_of_memory
from flycircuit.support.storage import Checkpoint, writing

Result = TypeVar("Result")
Arrays = dict[str, np.ndarray]

MOST_CHUNK_STEPS = 500_000  # bounds what a chunk's monitors hold
_BYTES_A_SPIKE = 32  # at the most, in a program or while its output is read
_CLOCKED = ("lastspike", "lastupdate")  # Brian2's own variables, which hold a time of the run


class Runner:
    """The runs of one network, and what each chunk of its trials hands to the next.

    It records `traces`, and every population's spikes: those of the PNs only with `inputs`.
    The spikes may take `bytes_free`.
    """

    def __init__(
        self,
        network: Network,
        trials: Trials,
        bar: tqdm,
        bytes_free: float,
        traces: Mapping[str, tuple[int, ...]],
        inputs: bool = False,
    ) -> None:
        self.shape = shape_of(network, trials, traces)
        self.recorded = [
            n for n, (cells, _) in self.shape.events.items() if inputs or cells != "PN"
        ]
        self.carried: dict[str, Any] = {}  # what the last chunk left for the next
        self._trials = trials
        self._in_order = trials.dynamics.carry or bool(self.shape.learning)
        self._ends, self._values = as_brian_holds(network)
        self._bytes_free, self._jobs = bytes_free, 1
        self._bar = bar
        self._bar_lock = threading.Lock()
        self._stopped = threading.Event()
        self._checkpoint = Checkpoint(self.shape.key, self._ends, self._values, self.recorded)
        self._program = cache.program_for(self.shape) if cache.toolchain() else None
        if self._program is None:
            _say_no_compiler()
        bar.unpause()  # the time spent compiling says nothing of the time left

    def chunks(self, n_trials: int, jobs: int = 1) -> list[slice]:
        """Split the trials into chunks of even size, as many for each job."""
        steps = min(MOST_CHUNK_STEPS, self.shape.tables["stimuli"][0] * self._trials.frame_steps)
        most = max(1, min(MOST_TRIALS, steps // self._trials.dynamics.steps))
        count = min(n_trials, jobs * -(-n_trials // (most * jobs)))
        return [slice(n_trials * c // count, n_trials * (c + 1) // count) for c in range(count)]

    def map(
        self,
        task: Callable[[slice], Result],
        n_trials: int,
        jobs: int,
        then: Callable[[Result], Any] = lambda result: result,
    ) -> list[Any]:
        """Return `task` of every chunk, `jobs` at a time, and `then` of each result in order.

        The threads only wait for their processes.
        """
        jobs = self._jobs = 1 if self._in_order else min(jobs, n_trials)
        pool = ThreadPoolExecutor(jobs)
        try:
            return [then(result) for result in pool.map(task, self.chunks(n_trials, jobs))]
        except BaseException:
            self._stopped.set()
            raise
        finally:
            pool.shutdown(cancel_futures=True)

    def run(self, tables: Arrays) -> Arrays:
        """Run one chunk of trials, whose input is in `tables`, and return its outputs."""
        tables = {name: tables[name] for name in (*self.shape.tables, "keys")}
        # A program stops once a monitor is full, before memory runs out.
        most = min(self._bytes_free // (_BYTES_A_SPIKE * self._jobs), 2**31 - 10**7)
        values = self._values | self.carried | tables
        for name in self.shape.events:
            values[f"{name}_events.capacity"] = most if name in self.recorded else 0
        try:
            outputs = self._outputs(values)
        except FileNotFoundError:
            if not self._program:
                raise
            self._program = cache.program_for(self.shape)  # the cache was cleared under us
            outputs = self._outputs(values)
        if most < 1 or sum(outputs[f"{name}.N"].sum() for name in self.recorded) >= most:
            raise out_of_memory("holding this run's spikes")
        self._check_finite(outputs)  # first, since a NaN stops the program
        if outputs["steps"].item() != len(tables["keys"]) * self._trials.dynamics.steps:
            raise _cut_short()
        return outputs

    def hold(self, size: int) -> None:
        """Count bytes that the caller keeps against those that are free for spikes."""
        with self._bar_lock:
            self._bytes_free -= size

    def run_once(self, tables: Arrays, only: Sequence[str] = ()) -> Arrays:
        """Do `run` and `hand_on`, or go on from a checkpoint if an earlier run left one.

        With `only`, other outputs need not be kept.
        """
        part = tables, self.carried, only
        if outputs := self._checkpoint.load(part):
            self._advance(len(tables["keys"]))
        else:
            outputs = self.run(tables)
            if only and not self._in_order:
                outputs = {name: outputs[name] for name in only}
            self._checkpoint.save(outputs, part)
        self.hand_on(outputs, len(tables["keys"]))
        return outputs

    def hand_on(self, outputs: Arrays, trials: int) -> None:
        """If trials depend on one another, have the next chunk go on from these outputs."""
        if not self._in_order:
            return
        dynamics = self._trials.dynamics
        self.carried = {name: outputs[f"last/{name}"] for name in self.shape.carried}
        for name in [name for name in self.carried if name.split(".")[1] in _CLOCKED]:
            self.carried[name] = self.carried[name] - trials * dynamics.steps * dynamics.dt
        if dynamics.carry:
            self.carried |= {f"{population}.resets": 0 for population in self.shape.cells}

    def _check_finite(self, outputs: Arrays) -> None:
        """Refuse a variable that is no number, and name a line that changes it."""
        broken = [n for n in self.shape.carried if not np.isfinite(outputs[f"last/{n}"]).all()]
        # Within a trial, a reset may follow an infinity, as in an exponential spike.
        broken += [name for name in self.shape.traces if np.isnan(outputs[name]).any()]
        if not broken:
            return
        name = broken[0]
        cause = f"{name} became infinite or NaN; check what changes it, or shorten simulation.dt"
        if name in self.shape.learning:
            cause = f"{name} diverged; lower the rule's rate, such as online.learning_rate"
        for group in self.shape.groups.values():
            for line in group.lines:
                if line.part and group.written_by(line) == tuple(name.split(".")):
                    raise FlycircuitError(line.fault(cause))
        raise FlycircuitError(cause)

    def _advance(self, trials: int) -> None:
        with self._bar_lock:
            self._bar.update(trials)

    def _outputs(self, values: dict[str, Any]) -> Arrays:
        scratch = tempfile.TemporaryDirectory(prefix="flycircuit-")
        with writing(tempfile.gettempdir()), scratch as name:
            folder = Path(name)
            if self._program:
                return self._run_compiled(self._program, values, folder)
            command = cache.worker_command(folder, "run", self.shape, self._ends, values)
            self._execute(command, folder)
            with np.load(folder / "outputs.npz") as outputs:
                return dict(outputs)

    def _run_compiled(self, program: Path, values: dict[str, Any], folder: Path) -> Arrays:
        manifest = json.loads((program / "manifest.json").read_text())
        steps = self._trials.dynamics.steps
        values = values | {"trials": len(values["keys"]), "trial_steps": steps}
        for name, (sources, targets) in self._ends.items():
            values |= {f"{name}._synaptic_pre": sources, f"{name}._synaptic_post": targets}
        values |= {f"log_{n}._indices": cells for n, cells in enumerate(self.shape.traces.values())}
        # Both files are series of arrays, each after its length in bytes.
        with (folder / "inputs").open("wb") as file:
            for name, dtype in manifest["inputs"].items():
                array = np.ascontiguousarray(values.get(name, ()), dtype)
                file.writelines([np.int64(array.nbytes).data, array.data])
        self._execute([str(program / "main")], folder)
        outputs, length = {}, (folder / "outputs").stat().st_size
        with (folder / "outputs").open("rb") as file:
            for name, dtype in manifest["outputs"].items():
                start, size = file.tell() + 8, int.from_bytes(file.read(8), sys.byteorder)
                if start + size > length:  # a program says nothing when it cannot write it all
                    raise _cut_short()
                outputs[name] = np.fromfile(file, dtype, size // np.dtype(dtype).itemsize)
        return outputs

    def _execute(self, command: list[str], folder: Path) -> None:
        """Run a process that prints a dot for each trial, and stop it if another chunk fails."""
        output = b""
        with subprocess.Popen(
            command,
            cwd=folder,
            env=cache.worker_environment(),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            bufsize=0,
        ) as process:
            assert process.stdout is not None
            try:
                while not self._stopped.is_set() and (text := process.stdout.read(4096)):
                    output += text.lstrip(b".")
                    self._advance(len(text) - len(text.lstrip(b".")))
                if not self._stopped.is_set():
                    process.wait()
            finally:
                process.kill()
        if process.returncode:
            cache.raise_refusal(folder)
            lines = output.decode(errors="replace").strip().splitlines()
            cause = lines[-1] if lines else f"it ended with code {process.returncode}"
            if process.returncode < 0:
                cause = signal.strsignal(-process.returncode) or cause
            raise FlycircuitError(f"the simulation failed: {cause}")


def _cut_short() -> FlycircuitError:
    return FlycircuitError(
        "the simulation's results were cut short, and were dropped; is "
        f"{tempfile.gettempdir()} full?"
    )


@functools.cache
def _say_no_compiler() -> None:
    warn(
        "no C++ compiler (g++ or $CXX, on Linux or macOS) was found, so Brian2 runs on "
        "its much slower NumPy target"
    )
