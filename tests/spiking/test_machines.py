"""Machines that are not ours: no writable home, a noisy loader, another compiler, or Windows."""

import shutil
import sys

import numba
import numpy as np
import pytest

from flycircuit import simulate
from flycircuit.spiking import cache, runner
from flycircuit.support import resources


def test_numba_compiles_with_nowhere_to_cache(monkeypatch):
    monkeypatch.setattr(numba.core.caching.CacheImpl, "_locator_classes", [])
    with pytest.raises(RuntimeError, match="no locator"):
        numba.njit(cache=True)(lambda x: x)
    assert resources.compiled()(lambda x: x + 1)(1) == 2


def test_builds_are_kept_for_the_process_where_the_home_cannot_be_written(monkeypatch, tmp_path):
    (tmp_path / "home").touch()
    monkeypatch.delenv("FLYCIRCUIT_CACHE")
    monkeypatch.setattr(cache, "user_cache_path", lambda name: tmp_path / "home" / name)
    assert cache.cache_folder().is_dir() and cache.cache_folder() == cache.cache_folder()


def test_a_harmless_line_from_the_loader_does_not_fail_the_run(fly, odours, monkeypatch):
    expected = simulate(fly, odours[98:99]).counts()
    monkeypatch.setenv("LD_PRELOAD", "no-such-library.so")
    assert expected.any() and np.array_equal(simulate(fly, odours[98:99]).counts(), expected)


def test_a_compiler_that_refuses_native_tuning_is_used_without(tmp_path, monkeypatch):
    compiler = tmp_path / "old-clang"
    compiler.write_text('#!/bin/sh\ncase "$*" in *march=native*) exit 1;; esac\nexec g++ "$@"\n')
    compiler.chmod(0o755)
    monkeypatch.setenv("CXX", str(compiler))
    assert cache.toolchain().tuning == ""


def test_a_build_is_named_by_the_compilers_flags_and_the_c_library(monkeypatch):
    plain = cache.toolchain()
    monkeypatch.setenv("CXX", "g++ -fno-tree-vectorize")
    assert cache.toolchain().macros == plain.macros and cache.toolchain() != plain
    monkeypatch.setattr(cache.platform, "libc_ver", lambda: ("glibc", "2.17"))
    assert cache._describe.__wrapped__(plain.compiler) != plain


def test_windows_falls_back_to_numpy(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    assert cache.toolchain() is None


def test_a_job_outlives_the_clearing_of_the_cache(fly, odours, tmp_path, monkeypatch):
    expected, good = simulate(fly, odours[97:100]).counts(), cache.cache_folder() / "builds"
    monkeypatch.setenv("FLYCIRCUIT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(cache, "_compile", lambda _, own: shutil.copytree(good / own.name, own))
    monkeypatch.setattr(runner, "MOST_TRIALS", 1)
    monkeypatch.setattr(runner.Runner, "hold", lambda *_: shutil.rmtree(tmp_path / "cache"))
    assert np.array_equal(simulate(fly, odours[97:100]).counts(), expected)
