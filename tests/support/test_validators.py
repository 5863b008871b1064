import numpy as np
import pytest

from flycircuit import FlycircuitError
from flycircuit.support.validators import cell_numbers, chosen_cells, nearest_step, whole_steps


@pytest.mark.parametrize(
    "cells",
    [[4, 1, 4], [1, -1], np.uint8([1, 4]), np.where([0, 1, 0, 0, 1]), np.arange(5) % 3 == 1],
)
def test_cells_are_chosen_by_number_or_by_mask(cells):
    assert chosen_cells(cells, 5).tolist() == [1, 4]


@pytest.mark.parametrize("cells", [[], [5], [-6], [1.5], ["a"], [True, False], [0, 1, 0, 0, 1]])
def test_any_other_choice_of_cells_is_refused(cells):
    with pytest.raises(FlycircuitError, match="cells"):
        chosen_cells(cells, 5)


def test_numbered_cells_keep_their_order_and_stay_in_range():
    assert cell_numbers("cells", np.array([4, 1]), 5) == [4, 1]
    with pytest.raises(FlycircuitError, match="one or more of 0 to 3"):
        cell_numbers("cells", [4, 1], 4)


def test_a_time_is_rounded_to_a_step_only_within_its_tolerance():
    assert nearest_step("it", 0.5004, 1e-3) == whole_steps("it", "500 ms", 1e-3) == 500
    for steps, time in ((nearest_step, 0.0104), (whole_steps, 0.5004), (whole_steps, 1e-12)):
        with pytest.raises(FlycircuitError, match="no multiple"):
            steps("it", time, 1e-3)
