"""Point maps are ranked against each other only on one grid."""

import numpy as np
import pytest

from streameval import evaluate_pointmap
from streameval.report.ranking import Entrant, other_rules

_ROWS, _COLUMNS = np.mgrid[:96, :128] / 50
TRUTH = np.dstack([_COLUMNS, _ROWS, 3 + np.sin(_COLUMNS) * np.cos(2 * _ROWS)])[None]


@pytest.mark.parametrize(
    ("steps", "options", "unranked"),
    [
        ((4, 4, 2), {}, [2]),
        ((4, 2), {}, [0, 1]),
        ((4, 24, 24), {}, [1, 2]),  # which are too coarse to set the grid
        ((4, 2), {"width": 56}, []),
    ],
)
def test_a_method_does_not_choose_the_size_of_its_truth(steps, options, unranked):
    entrants = {
        number: Entrant(evaluate_pointmap(TRUTH[:, ::step, ::step], TRUTH, **options), {})
        for number, step in enumerate(steps)
    }
    assert list(other_rules(entrants, {number: [] for number in entrants})) == unranked
