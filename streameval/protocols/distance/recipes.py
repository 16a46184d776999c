"""The benchmarks, by their names for `--protocol`."""

from streameval.protocols.distance import dtu, plain, replica, tanks_and_temples
from streameval.protocols.distance.recipe import Recipe

RECIPES: dict[str, Recipe] = {
    "plain": plain.Plain(),
    "dtu": dtu.Dtu(),
    "replica": replica.Replica(),
    "tanks-and-temples": tanks_and_temples.TanksAndTemples(),
}
