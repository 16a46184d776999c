"""Masked values are missing, however the mask is stored."""

import numpy as np
import pytest
from PIL import Image

from streameval import (
    InputError,
    evaluate_depth,
    evaluate_distance,
    evaluate_pointmap,
    evaluate_twoview,
)
from streameval.formats.binary import numeric
from streameval.formats.png import read_mask

DEPTH = np.random.default_rng(0).uniform(2, 3, (2, 20, 30)).astype(np.float32)
VALID = np.broadcast_to(np.arange(30) >= 3, DEPTH.shape)
SPOILED = np.where(VALID, DEPTH, 9)
POINTS = np.random.default_rng(1).uniform(1, 2, (*DEPTH.shape, 3))


def assert_masked(result):
    assert (result.abs_rel, result.coverage) == pytest.approx((0, 0.9), abs=1e-3)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize(
    "arrays",
    [
        {"depth": SPOILED[..., None], "final_mask": VALID},
        {"depth": SPOILED, "valid_mask": 255 * VALID.astype(np.uint8)[:, None]},
        {"depth_z": SPOILED, "mask": VALID[..., None], "non_ambiguous_mask": VALID | True},
    ],
)
def test_a_models_mask_in_depth(tmp_path, save, arrays):
    save(tmp_path / "a.npz", **arrays)
    assert_masked(evaluate_depth(tmp_path / "a.npz", DEPTH, sparse=True))


@pytest.mark.parametrize("arrays", [{"mask": VALID}, {"final_mask": VALID[:, ::2]}])
def test_a_mask_that_is_not_applied_is_named(tmp_path, arrays):
    np.savez(tmp_path / "a.npz", depth=DEPTH, **arrays)
    result = evaluate_depth(tmp_path / "a.npz", DEPTH)
    assert result.coverage == 1 and "mask is not applied" in result.warnings[0]


def test_a_bare_mask_that_hides_false_truth_stops_the_run(tmp_path):
    rows, columns = np.mgrid[:120, :200]
    depth, valid = 2 + rows / 40 + np.sin(columns / 20), columns > 50
    np.savez(truth := tmp_path / "g.npz", depth=np.where(valid, depth, 50), mask=valid)
    with pytest.raises(InputError, match=r"give --mask .*g\.npz"):
        evaluate_depth(depth, truth)
    result = evaluate_depth(depth, truth, mask=truth)
    assert result.abs_rel < 1e-6 and not result.warnings
    np.savez(truth, depth=depth, mask=valid)  # of an object, say
    assert evaluate_depth(depth, truth).truth_pixels == depth.size


def test_a_bare_mask_that_hides_false_points_stops_the_run(tmp_path):
    rows, columns = np.mgrid[:48, :64] / 20
    points, valid = np.dstack([columns, rows, 3 + np.sin(columns + rows)]), columns > 0.5
    np.savez(truth := tmp_path / "g.npz", world_points=points + 9 * ~valid[..., None], mask=valid)
    with pytest.raises(InputError, match=r"give --mask .*g\.npz"):
        evaluate_pointmap(points, truth)
    assert evaluate_pointmap(points, truth, mask=truth).chamfer < 1e-6


def test_masks_in_clouds(tmp_path):
    spoiled = np.where(VALID[..., None], POINTS, 9)
    np.savez(tmp_path / "a.npz", world_points=spoiled, final_mask=VALID)
    masked = np.ma.masked_equal(spoiled, 9)
    for cloud in tmp_path / "a.npz", masked, masked.reshape(-1, 3):
        assert evaluate_distance(cloud, POINTS[VALID]).hausdorff < 1e-6


def test_numpys_masks_in_maps():
    masked = np.ma.array(SPOILED, mask=~VALID)
    assert_masked(evaluate_depth(masked, DEPTH, sparse=True))
    assert_masked(evaluate_depth(list(masked), DEPTH, sparse=True))
    whole = (1000 * masked).astype(np.uint16)
    assert_masked(evaluate_depth(whole, DEPTH, sparse=True, prediction_scale=1000))
    assert evaluate_depth(DEPTH, whole, truth_scale=1000).truth_pixels == VALID.sum()
    with pytest.raises(InputError, match="integers of unknown scale"):
        evaluate_depth(DEPTH, whole)
    assert evaluate_twoview(masked[0], DEPTH[0]).all.coverage == pytest.approx(0.9)


def test_other_masked_numbers_are_nan():
    rows = [np.ma.masked_equal([1, 2], 2), np.array([3, 4])]
    np.testing.assert_array_equal(numeric(rows, "rows"), [[1, np.nan], [3, 4]])


def test_masks_in_pictures(tmp_path):
    shown, opaque = np.uint8(255 * VALID[0]), np.full((20, 30), 255, np.uint8)
    photograph = np.random.default_rng(2).integers(0, 256, (20, 30, 3), np.uint8)

    def read(*channels):
        Image.fromarray(np.dstack(channels).squeeze()).save(tmp_path / "a.png")
        return read_mask(tmp_path / "a.png") > 0

    for channels in [shown], [shown // 255], [shown] * 3 + [opaque], [photograph, shown]:
        assert (read(*channels) == VALID[0]).all()
    assert read(opaque).all() and read(opaque // 255).all()
    for channels in [photograph], [photograph, opaque], [opaque // 3] * 3:
        with pytest.raises(InputError, match="photograph"):
            read(*channels)


def test_the_pairs_of_a_folder_share_no_mask(tmp_path):
    np.save(tmp_path / "a.npy", DEPTH[0])
    with pytest.raises(InputError, match="cannot share one mask"):
        evaluate_twoview(tmp_path, tmp_path, mask=VALID[0])
