"""Resizing images."""

import numpy as np
import pytest

from driveagent_ros.core import pictures


@pytest.mark.parametrize("from_px", [(1600, 900), (1601, 901), (900, 500)])
def test_shrinking_averages_fine_stripes_and_keeps_an_edge_in_its_place(from_px):
    image = np.zeros((*from_px[::-1], 3), np.uint8)
    image[::2, from_px[0] // 2 :] = 200
    shrunk = pictures.resize(image, (448, 128))
    assert shrunk.shape == (128, 448, 3) and not shrunk[:, :223].any()
    assert np.abs(shrunk[:, 225:] - 100.0).max() < 15
