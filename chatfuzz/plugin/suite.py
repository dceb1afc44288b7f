"""A session's projects and families, and the items that they give."""

from __future__ import annotations

from collections.abc import Generator, Iterable
from difflib import get_close_matches
from inspect import unwrap
from pathlib import Path

import pytest

from chatfuzz.contracts.family import FILE, family_folders
from chatfuzz.data.errors import ContractError
from chatfuzz.data.visible import quoted, visible
from chatfuzz.engine.target import Overrides
from chatfuzz.plugin import places
from chatfuzz.plugin.items import GATES, FamilyItem, GateItem, Member, PropertyItem, RegressionFile
from chatfuzz.plugin.results import Results
from chatfuzz.plugin.runner import Runner
from chatfuzz.properties.base import Property
from chatfuzz.properties.catalogue import built_in
from chatfuzz.runs.check import Job
from chatfuzz.runs.jobs import plan
from chatfuzz.storage.project import Project


class Suite:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self.results = Results(config)
        self._runner = Runner(config, self.results.add)
        self._members: dict[Path, dict[str, Member]] = {}
        self._wanted: list[str] = config.option.chatfuzz_family or []
        config.pluginmanager.register(self)
        config.pluginmanager.register(self.results)

    def expect(self, roots: Iterable[Path]) -> None:
        """Name the projects that are known before collection, which xdist's controller never does."""
        for root in roots if self._wanted else ():
            self._families(root)
        self._check_names()

    def collect(self, module: pytest.Module, root: Path, value: object) -> list[pytest.Item] | None:
        """A property, or a tuple of them, gives an item for each family. Importing `built_in` adds those for
        the lock, the snapshots and the regressions."""
        # By name, because pytest imports chatfuzz's own properties/ under a second one.
        if type(value) is type(built_in) and vars(value).get("__name__") == built_in.__name__:
            return [item for name in GATES for item in self._items(GateItem, module, root, name)]
        values = value if isinstance(value, tuple | list) and value else [value]
        properties = [one for one in values if isinstance(one, Property)]
        if len(properties) < len(values):
            return None
        if isinstance(value, Property) and value in built_in():
            return []  # It was imported to build on, and has its items elsewhere.
        return [
            item
            for prop in properties
            for item in self._items(PropertyItem, module, root, prop.name, _line(prop, module))
        ]

    def collect_regression(self, parent: pytest.Collector, root: Path, path: Path) -> list[pytest.Collector]:
        name = path.parent.name
        if self._wanted and name not in self._wanted:
            return []
        families = self._families(root)
        if name in families:
            member = families[name]
        else:
            error = (
                f"{path.parent}: nothing can replay these regressions: families/{name}/{FILE} is missing "
                "or has no [source]. Restore the family, or delete the folder."
            )
            member = Member(Job(Project(root), name), self._runner, error)
        return [RegressionFile.from_parent(parent, path=path, member=member)]

    def _items(
        self, kind: type[FamilyItem], module: pytest.Module, root: Path, name: str, line: int = 0
    ) -> list[pytest.Item]:
        families = self._families(root)
        if not families:
            raise module.CollectError(
                f"{visible(str(root))}: no families/NAME/{FILE} has a [source], so there is no model to "
                "check. Make a family with `chatfuzz init SOURCE --name NAME`."
            )
        return [
            kind.from_parent(module, name=f"{name}[{family}]", member=member, line=line)
            for family, member in families.items()
            if not self._wanted or family in self._wanted
        ]

    def _families(self, root: Path) -> dict[str, Member]:
        """Those with a model, and those whose contract cannot be read. Base contracts have no items."""
        if root not in self._members:
            option, project = self._config.option, Project(root.resolve())
            overrides = Overrides(
                adapter=option.chatfuzz_adapter,
                expected=option.chatfuzz_expected,
                parser=option.chatfuzz_parser,
                trust_remote_code=bool(option.chatfuzz_trust_remote_code),
                like=option.chatfuzz_like,
                keep_text=bool(option.chatfuzz_keep_text),
            )
            try:
                planned = plan(project, [], [], overrides)
            except ContractError:
                planned = []
            members = (
                Member(entry, self._runner)
                if isinstance(entry, Job)
                else Member(Job(project, entry.source), self._runner, entry.error)
                for entry in planned
            )
            self._members[root] = {member.job.name: member for member in members}
        return self._members[root]

    def _check_names(self) -> None:
        known = sorted({name for members in self._members.values() for name in members})
        folders = {f.name for root in self._members for f in family_folders(Project(root).families_dir)}
        for name in self._wanted if self._members else ():
            if name not in known:
                cause = f"there is no family {quoted(name)}."
                if name in folders:
                    cause = f"{quoted(name)} has no [source], so it has no model to check."
                hint = "".join(f" Did you mean '{near}'?" for near in get_close_matches(name, known, n=1))
                raise pytest.UsageError(visible(f"--family: {cause}{hint} Families: {', '.join(known)}."))

    def pytest_collection_modifyitems(self) -> None:
        self._check_names()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if isinstance(item, FamilyItem):
            if parcels := self.results.outgoing():
                report.__dict__["chatfuzz"] = parcels  # A report's attributes travel with it.
            if report.skipped and isinstance(report.longrepr, tuple):  # It would name a line of this plugin.
                report.longrepr = (str(item.path), item.reportinfo()[1] + 1, report.longrepr[2])
        return report

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        """A project without regressions has passed them all."""
        config = self._config
        paths = places.named(config.invocation_params.dir, config.args)
        only_regressions = bool(paths) and all(places.is_ours(path, (places.REGRESSIONS,)) for path in paths)
        selected = config.option.keyword or config.option.markexpr
        if session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED and only_regressions and not selected:
            session.exitstatus = pytest.ExitCode.OK


def _line(prop: Property, module: pytest.Module) -> int:
    code = unwrap(prop.check).__code__
    return int(code.co_firstlineno) - 1 if Path(code.co_filename).name == module.path.name else 0
