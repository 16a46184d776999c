"""A result's rules: its truth, and every setting that does more than read or place an output."""

import hashlib
import os
from collections.abc import Mapping
from typing import Any, TypeAlias

from streameval.formats.files import read_bytes
from streameval.protocols.declaration import Protocol
from streameval.report.paths import relative_path
from streameval.settings import Settings

Rules: TypeAlias = dict[str, Any]
_SMALL_FILE = 1 << 20


def stated_rules(settings: Settings) -> Rules:
    own = settings.marked("per_method")
    rules = {name: getattr(settings, name) for name in settings.described() if name not in own}
    if "truth_units" in rules:  # `units` is a rule only as far as it reaches the truth
        rules.pop("units", None)
        units = rules["truth_units"] or getattr(settings, "units", None)
        rules["truth_units"] = None if units == "m" else units
    return rules


def rules_in_effect(protocol: Protocol, result: Any, identities: Mapping[str, str]) -> Rules:
    """`identities` stand in for paths. Without one, a path is taken as it resolves now."""
    rules = stated_rules(result.settings)
    if getattr(getattr(result, "truth", None), "states_units", False):
        rules["truth_units"] = None
    paths = _rule_paths(protocol, result)
    return rules | {name: identities.get(name) or os.path.realpath(paths[name]) for name in paths}


def file_identities(protocol: Protocol, result: Any, folder: str) -> dict[str, str]:
    """What tells apart the files among a result's rules, even after `folder` has moved."""
    paths = _rule_paths(protocol, result).items()
    return {name: _identity(path, folder) for name, path in paths}


def differences(rules: Rules, others: Rules) -> list[str]:
    return [name for name in rules | others if rules.get(name) != others.get(name)]


def _rule_paths(protocol: Protocol, result: Any) -> dict[str, str]:
    names = "truth", *protocol.scene_inputs
    inputs = {name: result.inputs[name] for name in names if name in result.inputs}
    return result.settings.paths_among(stated_rules(result.settings)) | inputs


def _identity(path: str, folder: str) -> str:
    """A small file is known by its content, so that a copy of a crop is the same crop."""
    if os.path.isfile(path) and os.path.getsize(path) < _SMALL_FILE:
        return hashlib.sha256(read_bytes(path)).hexdigest()
    return relative_path(os.path.realpath(path), os.path.realpath(folder))
