"""Units of length."""

from dataclasses import dataclass

METRES_PER = {"m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254, "ft": 0.3048, "us-ft": 1200 / 3937}


@dataclass(frozen=True)
class LengthUnit:
    name: str
    metres: float | None  # None for angles, and for units that are unknown

    @classmethod
    def named(cls, name: str) -> "LengthUnit":
        return cls(name, METRES_PER[name])

    @classmethod
    def unknown(cls, stated: str) -> "LengthUnit":
        return cls(f"unknown ({stated})", None)


METRE = LengthUnit.named("m")
DEGREE = LengthUnit("degrees", None)
