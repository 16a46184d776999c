"""A batch's TOML file, checked as a whole."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from streameval.aliases import FilePath
from streameval.datasets.eth3d import SPLITS, Split, sequences_under
from streameval.engine.runtime.budget import Memory, WholeProcess
from streameval.engine.runtime.limits import parse_size
from streameval.errors import InputError, UsageError, suggestion
from streameval.formats.files import read_toml
from streameval.protocols.declaration import Protocol
from streameval.protocols.registry import PROTOCOLS, protocol_named
from streameval.report.leaderboard import ALL
from streameval.report.result_files import file_name
from streameval.report.rules import differences, stated_rules
from streameval.settings import checked

Count = Annotated[int, Meta(ge=1)]
Word = Annotated[str, Meta(pattern=r"\A[\w.,:@/-]+\Z")]  # goes into a job script as it is


class Method(msgspec.Struct, frozen=True):
    path: str
    runtime: str | None = None
    without: list[str] = []  # scenes that the method lacks
    settings: dict[str, Any] = {}


class Cluster(msgspec.Struct, frozen=True):
    kind: Literal["slurm", "pbs", "sge"] | None = None
    address: str | None = None
    workers: Count = 2
    threads: Count | None = None
    memory: str | int | None = None
    interface: Word | None = None
    queue: Word | None = None
    account: Word | None = None
    walltime: Word = "01:00:00"
    directives: list[str] = []
    prologue: list[str] = []


class _File(msgspec.Struct, frozen=True):
    methods: Annotated[dict[str, str | dict[str, Any]], Meta(min_length=1)]
    protocol: str = ""
    split: str | None = None
    root: str = "."
    scenes: list[str] | None = None
    truth: str | None = None
    groups: dict[str, list[str]] = {}
    settings: dict[str, Any] = {}
    overrides: dict[str, dict[str, Any]] = {}
    baseline: str | None = None
    min_coverage: Annotated[float, Meta(ge=0, le=1)] | None = None
    results: str = "results"
    memory: str | int | None = None
    threads: Count | None = None
    scratch: str | None = None
    cluster: dict[str, Any] | None = None


@dataclass(frozen=True)
class Config:
    path: Path
    file: _File
    protocol_name: str
    inputs_of_scenes: dict[str, Any]
    inputs_of_methods: dict[str, dict[str, Any]]
    split: Split | None
    scenes: list[str]
    groups: dict[str, list[str]]
    methods: dict[str, Method]
    cluster: Cluster | None

    @classmethod
    def read(cls, path: FilePath) -> "Config":
        try:
            return cls._checked(Path(path), read_toml(path))
        except UsageError as error:
            raise InputError(path, str(error)) from error

    @property
    def protocol(self) -> Protocol:
        return protocol_named(self.protocol_name)

    @property
    def results(self) -> Path:
        return self.located(self.file.results)

    def located(self, template: str, **names: str) -> Path:
        """A path relative to the config, with `{method}` and `{scene}` filled in."""

        def fill(match: re.Match[str]) -> str:
            if match[1] not in names:
                raise UsageError(
                    f"{template!r}: {match[0]} is unknown; {suggestion(match[1], names)}"
                )
            return names[match[1]]

        folder = self.path.absolute().parent
        # A name such as "/x" or "~" must not take the path elsewhere: the template alone decides.
        anchored = (folder / Path(template.replace("\\", "/")).expanduser()).as_posix()
        start = len(folder.as_posix()) if anchored.startswith(f"{folder.as_posix()}/") else 0
        return Path(anchored[:start] + re.sub(r"\{(\w*)\}", fill, anchored[start:]))

    def inputs(self, method: str, scene: str) -> list[Path]:
        """The thing scored, and the truth."""
        truth = self.file.overrides.get(scene, {}).get("truth", self.file.truth)
        templates = [self.methods[method].path, truth or self._split_truth(scene)]
        return [self.located(template, method=method, scene=scene) for template in templates]

    def other_inputs(self, method: str, scene: str) -> dict[str, Path]:
        own = _only(self.file.overrides.get(scene, {}), self.protocol.scene_inputs)
        stated = self.inputs_of_scenes | own | self.inputs_of_methods[method]
        return {name: self.located(t, method=method, scene=scene) for name, t in stated.items()}

    def options(self, method: str, scene: str) -> dict[str, Any]:
        """The config's settings, then the method's, then the scene's."""
        return self._options(self.methods[method].settings, method, scene)

    def own_rules(self, method: str, scene: str) -> list[str]:
        """The rules that the method's settings change."""
        kind, stated = self.protocol.settings, self.methods[method].settings
        if not stated:
            return []
        own = stated_rules(kind.resolve(self.options(method, scene)))
        reading = {name: stated[name] for name in stated if name not in own and name != "units"}
        try:
            usual = stated_rules(kind.resolve(self._options(reading, method, scene)))
        except UsageError:  # the config's settings make sense only with the method's
            return [name for name in stated if name not in reading]
        return differences(own, usual)

    def _options(self, stated: dict[str, Any], method: str, scene: str) -> dict[str, Any]:
        overrides = self.file.overrides.get(scene, {})
        inputs = "truth", *self.protocol.scene_inputs
        own = {name: value for name, value in overrides.items() if name not in inputs}
        options = self.file.settings | stated | own
        for name, path in self.protocol.settings.paths_among(options).items():
            options[name] = str(self.located(path, method=method, scene=scene))
        return options

    def limits(
        self, memory: Memory, threads: int | None, scratch: FilePath | None
    ) -> tuple[Memory, int | None, str | None]:
        """The caller's memory, threads and scratch folder, or else the config's."""
        if memory is None or memory == WholeProcess(None):
            memory = WholeProcess(self.file.memory) if memory else self.file.memory
        folder = scratch or (self.file.scratch and self.located(self.file.scratch))
        threads = self.file.threads if threads is None else threads
        return memory, threads, str(Path(folder).absolute()) if folder else None

    def _split_truth(self, scene: str) -> str:
        if self.split is None:
            raise UsageError(f"{scene} has no truth; give truth, or a split and its root")
        templates = [f"{self.file.root}/{template}" for template in self.split.truths]
        return next((t for t in templates if self.located(t, scene=scene).exists()), templates[0])

    @classmethod
    def _checked(cls, path: Path, table: dict[str, Any]) -> "Config":
        split = None
        if "split" in table:
            split = SPLITS[_one_of("split", str(table["split"]).lower(), SPLITS)]
        name = str(table.get("protocol", "")).lower() or (split.protocol if split else "")
        if not name:
            checked(_File, table)
        protocol = protocol_named(_one_of("protocol", name, PROTOCOLS))
        of_scenes = _only(table, protocol.scene_inputs)
        file = checked(_File, {key: table[key] for key in table if key not in of_scenes})
        methods, of_methods = {}, {}
        for key, stated in file.methods.items():
            own = {"path": stated} if isinstance(stated, str) else stated
            of_methods[key] = _only(own, protocol.method_inputs)
            rest = {n: own[n] for n in own if n not in of_methods[key]}
            methods[key] = checked(Method, rest, f"method {key}: ")
        cluster = None if file.cluster is None else checked(Cluster, file.cluster, "cluster: ")
        config = cls(path, file, name, of_scenes, of_methods, split, [], {}, methods, cluster)
        if file.scenes is not None or split is None:
            config.scenes.extend(file.scenes or [])
        else:
            config.scenes.extend(split.scenes or sequences_under(config.located(file.root)))
        # A split's group stands only if all of its scenes are there.
        known = split.groups.items() if split else ()
        config.groups.update({g: s for g, s in known if set(s) <= set(config.scenes)} | file.groups)
        config._check_names()
        config._check_values()
        return config

    def _check_names(self) -> None:
        if not self.scenes:
            raise UsageError("there are no scenes; list them, or give a split and its root")
        for kind, names in ("method", list(self.methods)), ("scene", self.scenes):
            seen = set()
            for name in names:
                key = unicodedata.normalize("NFC", name).casefold()  # as some file systems compare
                if key in seen or not 0 < len(file_name(name).encode()) < 240 or "\0" in name:
                    raise UsageError(f"the {kind} name {name!r} is repeated, empty or too long")
                seen.add(key)
        for group, scenes in self.groups.items():
            if group == ALL or not scenes or len(set(scenes)) < len(scenes):
                raise UsageError(f"the group {group!r} is built in, empty or repeats a scene")
        lacking = (method.without for method in self.methods.values())
        for scene in chain(*self.groups.values(), self.file.overrides, *lacking):
            _one_of("scene", scene, self.scenes)
        if self.file.baseline is not None:
            _one_of("baseline", self.file.baseline, self.methods)

    def _check_values(self) -> None:
        for table in self.file.overrides.values():
            _only(table, ["truth", *self.protocol.scene_inputs])
        for size in filter(None, [self.file.memory, self.cluster and self.cluster.memory]):
            parse_size(size)  # type: ignore[arg-type]
        if self.cluster and (self.cluster.kind is None) == (self.cluster.address is None):
            raise UsageError("cluster: give either kind or address")
        if self.cluster and self.cluster.kind and not self.cluster.interface:
            raise UsageError(
                'cluster: give the network interface that the nodes share, such as "ib0", '
                'or "lo" if they are all this machine'
            )


def _only(table: dict[str, Any], inputs: Iterable[str]) -> dict[str, str]:
    paths = {name: table[name] for name in inputs if name in table}
    for name, path in paths.items():
        if not isinstance(path, str):
            raise UsageError(f"{name} must be a path")
    return paths


def _one_of(kind: str, name: str, known: Iterable[str]) -> str:
    if name not in known:
        problem = f"unknown {kind} {name!r}" if name else f"{kind} is missing"
        raise UsageError(f"{problem}; {suggestion(name, known)}")
    return name
