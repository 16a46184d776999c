"""The reference system and units that a LAS file states, as WKT or as GeoTIFF keys."""

from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from laspy.vlrs.known import WktCoordinateSystemVlr

from streameval.formats.clouds.units import DEGREE, LengthUnit

if TYPE_CHECKING:
    from streameval.formats.clouds.crs import Crs

# GeoTIFF keys and their values.
_MODEL, _GEOGRAPHIC_MODEL, _PROJECTED_CRS, _HORIZONTAL_UNIT = 1024, 2, 3072, 3076
_VERTICAL_CRS, _VERTICAL_UNIT = 4096, 4099


class Stated(NamedTuple):
    crs: "Crs | None" = None
    horizontal: LengthUnit | None = None
    vertical: LengthUnit | None = None


def stated_system(header: Any) -> Stated:
    records = [*header.vlrs, *(header.evlrs or [])]
    keys = tuple(
        (key.id, key.value_offset)
        for record in records
        for key in getattr(record, "geo_keys", [])
        if key.tiff_tag_location == 0 and key.value_offset
    )
    texts = [r.string.strip("\0'\" \n") for r in records if isinstance(r, WktCoordinateSystemVlr)]
    wkt = next(filter(None, reversed(texts)), "")  # an update is appended to the file
    if not wkt and not keys:
        return Stated()
    crs, level, up = _interpreted(wkt, keys, header.global_encoding.wkt)
    return Stated(crs, level, up or (None if level is DEGREE else level))


@lru_cache(16)  # tiles repeat one statement
def _interpreted(wkt: str, keys: tuple[tuple[int, int], ...], only_wkt: bool) -> Stated:
    from streameval.formats.clouds.crs import Crs

    keyed = _from_keys(dict(keys))
    if not wkt:
        return keyed
    crs = Crs.parse(wkt)
    level, up = crs.units()
    if level is None and up is None:
        return keyed if keyed.horizontal else Stated(None, LengthUnit.unknown("unreadable WKT"))
    assert keyed.crs is not None
    if level is None:
        return Stated(Crs(keyed.crs.horizontal, crs.vertical), keyed.horizontal, up)
    # Keys are often left over from before a reprojection. Current ones may add the heights.
    are_current = not only_wkt and keyed.horizontal in (level, None)
    if up is None and are_current and not crs.difference(keyed.crs):
        return Stated(Crs(crs.horizontal, keyed.crs.vertical), level, keyed.vertical)
    return Stated(crs, level, up)


def _from_keys(keys: dict[int, int]) -> Stated:
    """A key that names a unit wins over the unit that a system's code implies."""
    from streameval.formats.clouds.crs import Crs, unit_of_code

    crs = Crs(
        Crs.parse(keys[_PROJECTED_CRS]).horizontal if _PROJECTED_CRS in keys else None,
        Crs.parse(keys[_VERTICAL_CRS]).vertical if _VERTICAL_CRS in keys else None,
    )
    level, up = crs.units()
    if keys.get(_MODEL) == _GEOGRAPHIC_MODEL:
        level = DEGREE
    elif _HORIZONTAL_UNIT in keys:
        level = unit_of_code(keys[_HORIZONTAL_UNIT])
    elif level is None and _PROJECTED_CRS in keys:
        level = LengthUnit.unknown(f"system {keys[_PROJECTED_CRS]}")
    return Stated(crs, level, unit_of_code(keys[_VERTICAL_UNIT]) if _VERTICAL_UNIT in keys else up)
