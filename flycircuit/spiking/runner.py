"""Run a network's trials in chunks, each in a process of its own."""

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
from flycircuit.spiking.shape import CLOCKED, MOST_TRIALS, as_brian_holds, shape_of
from flycircuit.support.errors import FlycircuitError, warn
from flycircuit.support.resources import out_of_memory
from flycircuit.support.storage import Checkpoint, writing

Result = TypeVar("Result")
Arrays = dict[str, np.ndarray]

MOST_CHUNK_STEPS = 500_000  # bounds what a chunk's monitors hold
_BYTES_A_SPIKE = 32  # at the most, in a program or while its output is read


class Runner:
    """Runs one network, on Brian2's C++ standalone device if there is a compiler.

    It records `traces`, and every population's spikes: those of the PNs only with `inputs`.
    The spikes may take `room` bytes.
    """

    def __init__(
        self,
        network: Network,
        trials: Trials,
        bar: tqdm,
        room: float,
        traces: Mapping[str, tuple[int, ...]],
        inputs: bool = False,
    ) -> None:
        self.shape = shape_of(network, trials, traces)
        self.recorded = [
            n for n, (cells, _) in self.shape.events.items() if inputs or cells != "PN"
        ]
        self.carried: dict[str, Any] = {}  # what the last chunk left for the next
        self._trials, self._sizes = trials, network.sizes
        self._in_order = trials.dynamics.carry or bool(self.shape.learning)
        self._ends, self._values = as_brian_holds(network)
        self._room, self._jobs = room, 1
        self._bar = bar
        self._bar_lock = threading.Lock()
        self._stopped = threading.Event()
        self._checkpoint = Checkpoint(self.shape.key, self._ends, self._values, self.recorded)
        self._program = cache.program_for(self.shape) if cache.toolchain() else None
        if self._program is None:
            _say_no_compiler()
        bar.unpause()  # the time spent compiling says nothing of the time left

    def chunks(self, n_trials: int, jobs: int = 1) -> list[slice]:
        """Runs of trials of even size, as many for each job."""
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
        """`task` of every chunk, `jobs` at a time, and `then` of each result in order.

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
        """The outputs of one chunk of trials, whose input is in `tables`."""
        tables = {name: tables[name] for name in (*self.shape.tables, "keys")}
        # A program stops once a monitor has all that it has room for, before memory runs out.
        most = min(self._room // (_BYTES_A_SPIKE * self._jobs), 2**31 - 10**7)
        rooms = {f"{n}_events.room": most if n in self.recorded else 0 for n in self.shape.events}
        values = self._values | self.carried | tables | rooms
        steps = len(tables["keys"]) * self._trials.dynamics.steps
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
        if not self._is_whole(outputs, steps):
            raise FlycircuitError(
                "the simulation's results were cut short, and were dropped; is "
                f"{tempfile.gettempdir()} full?"
            )
        return outputs

    def hold(self, size: int) -> None:
        """Count bytes that the caller keeps against the room for spikes."""
        with self._bar_lock:
            self._room -= size

    def _outputs(self, values: dict[str, Any]) -> Arrays:
        scratch = tempfile.TemporaryDirectory(prefix="flycircuit-")
        with writing(tempfile.gettempdir()), scratch as name:
            if self._program:
                return self._run_compiled(self._program, values, Path(name))
            return self._run_interpreted(values, Path(name))

    def run_once(self, tables: Arrays, only: Sequence[str] = ()) -> Arrays:
        """As `run` and `hand_on`, from a checkpoint if an earlier run left one.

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
        for name in [name for name in self.carried if name.split(".")[1] in CLOCKED]:
            self.carried[name] = self.carried[name] - trials * dynamics.steps * dynamics.dt
        if dynamics.carry:
            self.carried |= {f"{population}.resets": 0 for population in self.shape.cells}

    def _check_finite(self, outputs: Arrays) -> None:
        names = [*(f"last/{name}" for name in self.shape.carried), *self.shape.traces]
        for name in names:
            is_state, values = name.startswith("last/"), outputs[name]
            # Within a trial, a reset may follow an infinity, as in an exponential spike.
            if (~np.isfinite(values) if is_state else np.isnan(values)).any():
                raise FlycircuitError(self._fault(name.removeprefix("last/")))

    def _fault(self, name: str) -> str:
        """Say that a variable such as "KC.v" is no number, and by which line it can have been."""
        variable = tuple(name.split("."))
        writers = [
            line
            for group in self.shape.groups.values()
            for line in group.lines
            if line.part and group.written_by(line) == variable
        ]
        cause = f"{name} became infinite or NaN; check what changes it, or shorten simulation.dt"
        if name in self.shape.learning:
            cause = f"{name} diverged; lower the rule's rate, such as online.learning_rate"
        return writers[0].fault(cause) if writers else cause

    def _is_whole(self, outputs: Arrays, steps: int) -> bool:
        """A program says nothing when it cannot write all of a file."""
        sizes = {name: steps * len(cells) for name, cells in self.shape.traces.items()}
        for name in outputs:
            if name.startswith("last/"):
                sizes[name] = self._sizes[name.removeprefix("last/").split(".")[0]]
            elif name.endswith((".i", ".t")):
                count = outputs[f"{name[:-2]}.N"]
                sizes[name] = count.item() if count.size else -1
        whole = all(values.size == sizes.get(name, 1) for name, values in outputs.items())
        return whole and outputs["steps"].item() == steps

    def _advance(self, trials: int) -> None:
        with self._bar_lock:
            self._bar.update(trials)

    def _run_compiled(self, program: Path, values: dict[str, Any], folder: Path) -> Arrays:
        manifest = json.loads((program / "manifest.json").read_text())
        values = values | {
            "trials": len(values["keys"]),
            "trial_steps": self._trials.dynamics.steps,
        }
        for name, (sources, targets) in self._ends.items():
            values |= {f"{name}._synaptic_pre": sources, f"{name}._synaptic_post": targets}
        values |= {f"log_{n}._indices": own for n, own in enumerate(self.shape.traces.values())}
        # Both files are series of arrays, each after its length in bytes.
        with (folder / "inputs").open("wb") as file:
            for name, dtype in manifest["inputs"].items():
                array = np.ascontiguousarray(values.get(name, ()), dtype)
                file.writelines([np.int64(array.nbytes).data, array.data])
        self._execute([str(program / "main")], folder)
        outputs = {}
        with (folder / "outputs").open("rb") as file:
            for name, dtype in manifest["outputs"].items():
                size = int.from_bytes(file.read(8), sys.byteorder)
                outputs[name] = np.fromfile(file, dtype, size // np.dtype(dtype).itemsize)
        return outputs

    def _run_interpreted(self, values: dict[str, Any], folder: Path) -> Arrays:
        np.savez(folder / "ends.npz", **self._ends)  # type: ignore[arg-type]
        np.savez(folder / "inputs.npz", **values)
        self._execute(cache.worker_command("run", self.shape, folder), folder)
        with np.load(folder / "outputs.npz") as outputs:
            return dict(outputs)

    def _execute(self, command: list[str], folder: Path) -> None:
        said = b""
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
                    said += text.lstrip(b".")
                    self._advance(len(text) - len(text.lstrip(b".")))
                if not self._stopped.is_set():
                    process.wait()
            finally:
                process.kill()
        if process.returncode:
            cache.raise_refusal(folder)
            lines = said.decode(errors="replace").strip().splitlines()
            cause = lines[-1] if lines else f"it ended with code {process.returncode}"
            if process.returncode < 0:
                cause = signal.strsignal(-process.returncode) or cause
            raise FlycircuitError(f"the simulation failed: {cause}")


@functools.cache
def _say_no_compiler() -> None:
    warn(
        "no C++ compiler (g++ or $CXX, on Linux or macOS) was found, so Brian2 runs on "
        "its much slower NumPy target"
    )
