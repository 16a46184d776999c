"""Coordinate reference systems, through pyproj."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyproj

from streameval.formats.clouds.units import DEGREE, METRE, METRES_PER, LengthUnit

_MERCATOR = re.compile(r"(pseudo|web|world).?mercator|auxiliary.sphere|google", re.I)
_PROBE = np.array([500_000.0, 1_000_000.0])  # metres; within the reach of every usual projection


@dataclass(frozen=True)
class Crs:
    """The two halves of a system. Either may be unstated."""

    horizontal: pyproj.CRS | None = None
    vertical: pyproj.CRS | None = None

    @classmethod
    def parse(cls, definition: str | int) -> "Crs":
        """From WKT or an EPSG code. What pyproj does not know states nothing."""
        try:
            whole = _unbound(pyproj.CRS(definition))
        except pyproj.exceptions.CRSError:
            return cls()
        parts = [_unbound(part) for part in whole.sub_crs_list or [whole]]
        level = next((part for part in parts if not part.is_vertical), None)
        return cls(level, next((part for part in parts if part.is_vertical), None))

    def units(self) -> tuple[LengthUnit | None, LengthUnit | None]:
        """Horizontal and vertical."""
        level = up = None
        for system in filter(None, [self.horizontal, self.vertical]):
            for axis in system.axis_info:
                unit = unit_of(axis.unit_name, axis.unit_conversion_factor)
                if axis.direction in ("up", "down"):
                    up = unit
                else:
                    level = DEGREE if system.is_geographic else unit
        return level, up

    @property
    def is_mercator(self) -> bool:
        """Whether lengths grow with latitude, as on web maps."""
        system = self.horizontal
        if system is None or system.coordinate_operation is None:
            return False
        return bool(_MERCATOR.search(f"{system.name} {system.coordinate_operation.method_name}"))

    def difference(self, other: "Crs") -> tuple[str, str] | None:
        """The names of two halves that put one place at different metres."""
        for a, b in (self.horizontal, other.horizontal), (self.vertical, other.vertical):
            if a and b and _is_on_earth(a) and _is_on_earth(b) and not _agree(a, b):
                return _label(a), _label(b)
        return None

    def wkt(self, level: LengthUnit, up: LengthUnit) -> str:
        """This system in the given units, in the WKT of LAS 1.4."""
        local = pyproj.CRS('LOCAL_CS["local",LOCAL_DATUM["local",0],UNIT["metre",1]]')
        system = _in_unit(self.horizontal.to_2d() if self.horizontal else local, level)
        if self.vertical or up != level:
            height = pyproj.CRS('VERT_CS["unknown",VERT_DATUM["unknown",2005],UNIT["metre",1]]')
            parts = [system, _in_unit(self.vertical or height, up)]
            name = " + ".join(part.name for part in parts).replace('"', "")
            return f'COMPD_CS["{name}",{",".join(map(_wkt, parts))}]'
        return _wkt(system)


def unit_of(name: str, metres: float) -> LengthUnit:
    if name.lower() in ("", "unknown") or not metres > 0:
        return LengthUnit.unknown("not named")
    known = [short for short, size in METRES_PER.items() if abs(size / metres - 1) < 1e-8]
    return LengthUnit.named(known[0]) if known else LengthUnit(name, metres)


def unit_of_code(code: int) -> LengthUnit:
    """An EPSG unit of length."""
    for unit in pyproj.database.get_units_map("EPSG", "linear", allow_deprecated=True).values():
        if unit.code == str(code):
            return unit_of(unit.name, unit.conv_factor)
    return LengthUnit.unknown(f"code {code}")


def _unbound(system: pyproj.CRS) -> pyproj.CRS:
    """Without the shift to WGS 84 that older WKT carries along."""
    return (system.source_crs or system) if system.is_bound else system


def _is_on_earth(system: pyproj.CRS) -> bool:
    datum = system.datum.name if system.datum else ""
    return not system.is_engineering and datum.lower() not in ("", "unknown", "unnamed")


def _agree(a: pyproj.CRS, b: pyproj.CRS) -> bool:
    """Writers spell one system in many ways, and its units are converted, so compare its effect."""
    if a.is_exact_same(b):
        return True
    if a.is_vertical:
        return _in_unit(a, METRE).equals(_in_unit(b, METRE))
    a, b = a.to_2d(), b.to_2d()
    if not (a.geodetic_crs and a.geodetic_crs.equals(b.geodetic_crs, ignore_axis_order=True)):
        return False
    if not (a.is_projected and b.is_projected):
        return a.is_projected == b.is_projected
    a_metres, b_metres = (system.axis_info[0].unit_conversion_factor for system in (a, b))
    try:
        x, y = _PROBE / a_metres
        moved = pyproj.Transformer.from_crs(a, b, always_xy=True).transform(x, y)
    except pyproj.exceptions.ProjError:
        return a.equals(b)
    return bool(np.abs(np.array(moved) * b_metres - _PROBE).max() < 1e-3) or a.equals(b)


def _label(system: pyproj.CRS) -> str:
    code = system.to_authority(min_confidence=100)
    return f"{system.name} ({':'.join(code)})" if code else system.name


def _in_unit(system: pyproj.CRS, unit: LengthUnit) -> pyproj.CRS:
    axis = system.axis_info[0]
    if unit_of(axis.unit_name, axis.unit_conversion_factor) == unit:
        return system
    definition: dict[str, Any] = system.to_json_dict()
    definition.pop("id", None)  # the code stands for the system in its own unit
    names = {"m": "metre", "ft": "foot", "us-ft": "US survey foot"}
    stated = {"name": names.get(unit.name, unit.name), "conversion_factor": unit.metres}
    for entry in definition["coordinate_system"]["axis"]:
        entry["unit"] = {"type": "LinearUnit", **stated}
    return pyproj.CRS.from_json_dict(definition)


def _wkt(system: pyproj.CRS) -> str:
    try:
        return system.to_wkt("WKT1_GDAL")
    except pyproj.exceptions.CRSError:  # a projection that is newer than that dialect
        return system.to_wkt()
