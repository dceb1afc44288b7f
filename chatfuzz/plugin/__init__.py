"""The pytest plugin. Every pytest run loads this module, so the rest is imported only for a project."""

from __future__ import annotations

import os
from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from chatfuzz.plugin import options, places

if TYPE_CHECKING:
    from chatfuzz.plugin.suite import Suite

_SUITE = pytest.StashKey["Suite"]()


def pytest_addoption(parser: pytest.Parser) -> None:
    options.add(parser)


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(
    early_config: pytest.Config, parser: pytest.Parser, args: list[str]
) -> Generator[None, object, object]:
    result = yield  # The conftest files have added their options after this.
    here = early_config.invocation_params.dir
    paths = places.named(here, args)
    if any(map(places.root_above, [here, *paths])):
        options.add_short_family(parser)
    given = early_config.known_args_namespace
    if getattr(given, "numprocesses", None) or getattr(given, "tx", None):
        paths = places.named(here, given.file_or_dir) or [here]
        # xdist's default way becomes the same with groups. One that the user chose is kept for other tests.
        free = given.dist in ("no", "load") or (given.dist != "each" and all(map(places.is_ours, paths)))
        if free and (places.roots_in_reach(paths) or any(map(places.has_project_below, paths))):
            args.insert(args.index("--") if "--" in args else len(args), "--dist=loadgroup")
    return result


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    """First, because Hypothesis's plugin loads the profile in this hook too."""
    paths = places.named(config.invocation_params.dir, config.args)
    nearby = any(map(places.root_above, paths))
    if options.is_nightly(config) and (nearby or options.any_given(config)):
        from chatfuzz.plugin.nightly import set_up_nightly

        set_up_nightly(config)
    if (roots := places.roots_in_reach(paths)) or options.any_given(config):
        stream = config.stash[options.PROGRESS] = os.fdopen(os.dup(2), "w", errors="backslashreplace")
        config.add_cleanup(stream.close)
        _suite(config).expect(roots)


@pytest.hookimpl(wrapper=True)
def pytest_collect_file(
    file_path: Path, parent: pytest.Collector
) -> Generator[None, list[pytest.Collector], list[pytest.Collector]]:
    """`properties/*.py` and `regressions/` are collected whatever the project's `python_files` says."""
    collectors = yield
    if places.root_of_module(file_path) and not any(type(node) is pytest.Module for node in collectors):
        from chatfuzz.plugin.items import property_module

        return [*collectors, property_module(parent, file_path)]
    if root := places.root_of_regression(file_path):
        return [*collectors, *_suite(parent.config).collect_regression(parent, root, file_path)]
    return collectors


@pytest.hookimpl(tryfirst=True)
def pytest_pycollect_makeitem(collector: pytest.Collector, obj: object) -> list[pytest.Item] | None:
    if isinstance(collector, pytest.Module) and (root := places.root_of_module(collector.path)):
        return _suite(collector.config).collect(collector, root, obj)
    return None


def pytest_sessionstart(session: pytest.Session) -> None:
    if getattr(session.config.option, "tx", None):
        session.config.pluginmanager.register(_Controller(session.config))


class _Controller:
    """xdist's controller collects nothing, so it may first learn of a project from a worker's report."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if hasattr(report, "node"):  # Only then has it come from a worker.
            for parcel in getattr(report, "chatfuzz", ()):
                _suite(self._config).results.receive(parcel)


def _suite(config: pytest.Config) -> Suite:
    if _SUITE not in config.stash:
        from chatfuzz.plugin.suite import Suite

        config.stash[_SUITE] = Suite(config)
    return config.stash[_SUITE]
