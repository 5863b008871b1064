"""Compile a network's shape once, and keep the program in a cache."""

import atexit
import errno
import functools
import hashlib
import os
import pickle
import platform
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import warnings
import zlib
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock
from platformdirs import user_cache_path

from flycircuit.spiking.shape import Shape
from flycircuit.support.errors import FlycircuitError, FlycircuitWarning
from flycircuit.support.storage import atomic, writing

_SOURCES = ("brian_objects", "cache", "codegen", "shape", "worker")
# The KCs' loop reads more arrays than GCC will by default check for overlap, and so vectorise.
_FAST = "-O3 -ffast-math --param=vect-max-version-for-alias-checks=100"
# These follow it in double precision, so that each operation is rounded as it is written, and NaN
# and inf keep their meaning. What is left of -ffast-math lets loops vectorise.
_EXACT = "-fno-finite-math-only -fno-unsafe-math-optimizations -fno-trapping-math -ffp-contract=off"
# Brian2 does without pylab if it must, and importing that takes a quarter of a build. So
# does collecting garbage among the objects that the imports make.
_START_WORKER = """
import gc, sys
gc.disable()
sys.modules["pylab"] = None
from flycircuit.spiking.worker import main
gc.freeze()
gc.enable()
main()
"""


class Toolchain(NamedTuple):
    """All that a program depends on besides its source, so unlike nodes can share a home folder."""

    compiler: str  # with any flags of its own
    tuning: str  # the flag for this processor, if the compiler takes it
    macros: str  # which name the compiler's version and the processor's instructions
    c_library: tuple[str, str]


def cache_folder() -> Path:
    if chosen := os.environ.get("FLYCIRCUIT_CACHE"):
        return Path(chosen).absolute()
    folder = user_cache_path("flycircuit").absolute()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return Path(_passing_cache().name)
    return folder


@functools.cache
def _passing_cache() -> tempfile.TemporaryDirectory:
    """Where the home cannot be written to, builds last as long as the process."""
    folder = tempfile.TemporaryDirectory(prefix="flycircuit-")
    atexit.register(folder.cleanup)
    return folder


def toolchain() -> Toolchain | None:
    """None if nothing can be compiled. Our builds need POSIX, so Windows has none."""
    if sys.platform == "win32":
        return None
    return _describe(os.environ.get("CXX") or "g++")


@functools.cache
def _describe(compiler: str) -> Toolchain | None:
    for tuning in ("-march=native", ""):  # older Apple compilers refuse the first
        command = [*shlex.split(compiler), *tuning.split(), "-x", "c++", "-dM", "-E", "-"]
        with suppress(OSError, subprocess.CalledProcessError):
            done = subprocess.run(command, input="", capture_output=True, text=True, check=True)
            return Toolchain(compiler, tuning, done.stdout, platform.libc_ver())
    return None


def worker_command(task: str, shape: Shape, folder: Path) -> list[str]:
    """The command that has a worker in `folder` do `task`."""
    (folder / "shape.pickle").write_bytes(pickle.dumps(shape))
    return [sys.executable, "-c", _START_WORKER, task]


def worker_environment() -> dict[str, str]:
    """The caller's environment, in which a worker imports what the caller would."""
    return os.environ | {"PYTHONPATH": os.pathsep.join(str(Path(p).absolute()) for p in sys.path)}


def raise_refusal(folder: Path) -> None:
    """Raise the fault, if any, that the worker in `folder` found in a part."""
    if (file := folder / "refusal.txt").exists():
        raise FlycircuitError(file.read_text(encoding="utf-8"))


def program_for(shape: Shape) -> Path:
    """The folder that holds the compiled program for `shape`, built now if it must be."""
    here = Path(__file__).parent
    files = [*(here / f"{name}.py" for name in _SOURCES), *sorted(here.glob("templates/*"))]
    sources = [file.read_bytes() for file in files]
    recipe = repr((shape.key, version("brian2"), toolchain(), sources))
    program = cache_folder() / "builds" / hashlib.sha256(recipe.encode()).hexdigest()[:20]
    if not _is_whole(program):
        program.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(program.with_suffix(".lock")):
            if not _is_whole(program):
                if (program / "checksum").exists():
                    said = f"the cached build in {program} is damaged, and is compiled again"
                    warnings.warn(said, FlycircuitWarning, stacklevel=2)
                _compile(shape, program)
    return program


def _compile(shape: Shape, program: Path) -> None:
    with tempfile.TemporaryDirectory(prefix="flycircuit-") as name:
        project = Path(name)
        _step(worker_command("build", shape, project), project)
        tools = toolchain()
        assert tools is not None
        flags = f"-w -std=c++11 {_FAST} {'' if shape.single else _EXACT} {tools.tuning}".split()
        _step([*shlex.split(tools.compiler), *flags, "main.cpp", "-o", "main"], project)

        with writing(program):
            shutil.rmtree(program, ignore_errors=True)
            program.mkdir(parents=True)
            for file in ("main", "manifest.json"):
                shutil.copy(project / file, program)
    with atomic(program / "checksum") as partial:  # last, so that it marks a whole build
        partial.write_text(_checksum(program))


def _step(command: list[str], folder: Path) -> None:
    """Run it as a process group, so that an interruption ends the compiler's own children too."""
    with subprocess.Popen(
        command,
        cwd=folder,
        env=worker_environment(),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        process_group=0,
    ) as process:
        try:
            said = process.communicate()[0]
        except BaseException:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            raise
    if process.returncode:
        raise_refusal(folder)
        if os.strerror(errno.ENOSPC) in said:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(folder.parent))
        log = cache_folder() / "failed-build.log"
        log.parent.mkdir(parents=True, exist_ok=True)
        log.write_text(said, encoding="utf-8")
        raise FlycircuitError(f"Brian2 could not compile the network; its output is in {log}")


def _checksum(program: Path) -> str:
    files = [program / "main", program / "manifest.json"]
    digests = [(file.name, zlib.crc32(file.read_bytes())) for file in files]
    return hashlib.sha256(repr(digests).encode()).hexdigest()


def _is_whole(program: Path) -> bool:
    try:
        return (program / "checksum").read_bytes() == _checksum(program).encode()
    except FileNotFoundError:
        return False
