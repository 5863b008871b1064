"""Compile a network's shape once, and keep the program in a cache.

A worker process has Brian2 write the C++, so that the caller never imports Brian2.
"""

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
import zlib
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock
from platformdirs import user_cache_path

from flycircuit import __version__
from flycircuit.spiking.shape import Shape
from flycircuit.support.errors import FlycircuitError, warn
from flycircuit.support.storage import atomic, writing

_SOURCES = ("brian_*.py", "cache.py", "shape.py", "templates/*")  # that a program depends on
_FILES = ("main", "manifest.json")  # of a program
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
from flycircuit.spiking.brian_objects import work
gc.freeze()
gc.enable()
work()
"""


class Toolchain(NamedTuple):
    """All that a program depends on besides its source, so unlike nodes can share a home folder."""

    compiler: str  # with any flags of its own
    tuning: str  # the flag for this processor, if the compiler takes it
    macros: str  # which name the compiler's version and the processor's instructions
    c_library: tuple[str, str]


def program_for(shape: Shape) -> Path:
    """Return the folder that holds the compiled program for `shape`, built now if it must be."""
    here = Path(__file__).parent
    sources = [file.read_bytes() for pattern in _SOURCES for file in sorted(here.glob(pattern))]
    recipe = repr((shape.key, __version__, version("brian2"), toolchain(), sources))
    program = cache_folder() / "builds" / hashlib.sha256(recipe.encode()).hexdigest()[:20]
    if not _is_whole(program):
        program.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(program.with_suffix(".lock")):
            if not _is_whole(program):  # unless another process has built it meanwhile
                if (program / "checksum").exists():
                    warn(f"the cached build in {program} is damaged, and is compiled again")
                _compile(shape, program)
    return program


def cache_folder() -> Path:
    """Return $FLYCIRCUIT_CACHE, or else the user's cache, or else a temporary folder."""
    if chosen := os.environ.get("FLYCIRCUIT_CACHE"):
        return Path(chosen).absolute()
    folder = user_cache_path("flycircuit").absolute()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return Path(_temporary_cache().name)
    return folder


def toolchain() -> Toolchain | None:
    """Describe the compiler, if there is one. Our builds need POSIX, so Windows has none."""
    if sys.platform == "win32":
        return None
    return _describe(os.environ.get("CXX") or "g++")


def worker_command(folder: Path, task: str, *arguments: object) -> list[str]:
    """Leave a job in `folder`, and return the command that has a worker do it there."""
    (folder / "job.pickle").write_bytes(pickle.dumps((task, arguments)))
    return [sys.executable, "-c", _START_WORKER]


def worker_environment() -> dict[str, str]:
    """Return the caller's environment, in which a worker imports what the caller would."""
    return os.environ | {"PYTHONPATH": os.pathsep.join(str(Path(p).absolute()) for p in sys.path)}


def raise_refusal(folder: Path) -> None:
    """Raise the fault, if any, that the worker in `folder` found in a part."""
    if (file := folder / "refusal.txt").exists():
        raise FlycircuitError(file.read_text(encoding="utf-8"))


@functools.cache
def _temporary_cache() -> tempfile.TemporaryDirectory:
    """Make a folder that lasts as long as the process, for a home that cannot be written to."""
    folder = tempfile.TemporaryDirectory(prefix="flycircuit-")
    atexit.register(folder.cleanup)
    return folder


@functools.cache
def _describe(compiler: str) -> Toolchain | None:
    for tuning in ("-march=native", ""):  # older Apple compilers refuse the first
        command = [*shlex.split(compiler), *tuning.split(), "-x", "c++", "-dM", "-E", "-"]
        with suppress(OSError, subprocess.CalledProcessError):
            done = subprocess.run(command, input="", capture_output=True, text=True, check=True)
            return Toolchain(compiler, tuning, done.stdout, platform.libc_ver())
    return None


def _compile(shape: Shape, program: Path) -> None:
    with tempfile.TemporaryDirectory(prefix="flycircuit-") as name:
        project = Path(name)
        _step(worker_command(project, "build", shape), project)
        tools = toolchain()
        assert tools is not None
        flags = f"-w -std=c++11 {_FAST} {'' if shape.single else _EXACT} {tools.tuning}".split()
        _step([*shlex.split(tools.compiler), *flags, "main.cpp", "-o", "main"], project)

        with writing(program):
            shutil.rmtree(program, ignore_errors=True)
            program.mkdir(parents=True)
            for file in _FILES:
                shutil.copy(project / file, program)
    with atomic(program / "checksum") as partial:  # last, so that it marks a whole build
        partial.write_bytes(_checksum(program))


def _step(command: list[str], folder: Path) -> None:
    """Run a step of a build as a process group, so an interruption ends its children too."""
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
            output = process.communicate()[0]
        except BaseException:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            raise
    if process.returncode:
        raise_refusal(folder)
        if os.strerror(errno.ENOSPC) in output:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(folder.parent))
        log = cache_folder() / "failed-build.log"
        log.parent.mkdir(parents=True, exist_ok=True)
        log.write_text(output, encoding="utf-8")
        raise FlycircuitError(f"Brian2 could not compile the network; its output is in {log}")


def _checksum(program: Path) -> bytes:
    return repr([zlib.crc32((program / file).read_bytes()) for file in _FILES]).encode()


def _is_whole(program: Path) -> bool:
    try:
        return (program / "checksum").read_bytes() == _checksum(program)
    except FileNotFoundError:
        return False
