"""The benchmarks, by their names for `--protocol`."""

from streameval.protocols.distance import dtu, plain, tanks_and_temples
from streameval.protocols.distance.recipe import Recipe

RECIPES: dict[str, Recipe] = {
    "plain": plain.Plain(),
    "dtu": dtu.Dtu(),
    "tanks-and-temples": tanks_and_temples.TanksAndTemples(),
}
