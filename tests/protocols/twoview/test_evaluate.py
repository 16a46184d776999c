import os

import numpy as np
import pytest
from PIL import Image

from streameval import InputError, evaluate_twoview
from streameval.formats.maps.opening import open_map
from streameval.formats.maps.rasters import pfm_bytes
from streameval.protocols.twoview.evaluate import PACKER
from tests.support.commands import assert_refused, call, call_json
from tests.support.twoview import ESTIMATE, INF, MASK, TRUTH, write_pair


def test_the_official_output_and_pictures(tmp_path):
    done = call("ETH3DTwoViewEvaluation", *write_pair(tmp_path, "a"), tmp_path / "pictures", "true")
    names = [
        "coverage",
        "bad_0_5",
        "bad_1_0",
        "bad_2_0",
        "bad_4_0",
        "avgerr",
        "rms",
        "a50",
        "a90",
        "a95",
        "a99",
    ]
    blocks = {
        "Non-occluded": "0.75 0.5 0.333333 0.333333 0.166667 1.5 2.32737 1 5 5 5",
        "All": "0.8 0.5 0.375 0.375 0.125 1.53125 2.27932 1 5 5 5",
    }
    assert done.stdout == "".join(
        f"{title}:\n"
        + "".join(f"{n}: {v}\n" for n, v in zip(names, values.split(), strict=True))
        + "\n"
        for title, values in blocks.items()
    )
    assert len(os.listdir(tmp_path / "pictures")) == 7
    row = np.asarray(Image.open(tmp_path / "pictures/bad_1_0.png"))[1, [0, 1, 3, 4]]
    assert row.tolist() == [[255] * 3, [0] * 3, [128] * 3, [0, 0, 255]]


def test_no_estimate_at_all(tmp_path):
    files = write_pair(tmp_path, "a", np.full_like(TRUTH, INF))
    assert "bad_4_0: 1\navgerr: inf" in call("ETH3DTwoViewEvaluation", *files).stdout
    assert call_json("twoview", *files)["all"]["avgerr"] is None
    assert "coverage" in call("twoview", *files).stdout


def test_other_formats(tmp_path):
    expected = evaluate_twoview(ESTIMATE, TRUTH, MASK)
    Image.fromarray(np.nan_to_num(256 * TRUTH, posinf=0).astype(np.uint16)).save(
        tmp_path / "kitti.png"
    )
    (tmp_path / "big.pfm").write_bytes(b"Pf\n6 2\n0.25\n" + ESTIMATE[::-1].astype(">f4").tobytes())
    np.save(tmp_path / "a.npy", ESTIMATE.astype(float))
    for name in "big.pfm", "a.npy":
        assert (
            evaluate_twoview(tmp_path / name, tmp_path / "kitti.png", MASK == 255).scores()
            == expected.scores()
        )


def test_a_folders_mean_and_its_conditions(tmp_path):
    write_pair(tmp_path, "a"), write_pair(tmp_path, "b", TRUTH)
    folders = tmp_path / "ours", tmp_path / "truth"
    result = evaluate_twoview(*folders, min_coverage=80)
    assert (result.all.coverage, result.non_occluded.avgerr, list(result.items)) == (
        0.9,
        0.75,
        ["a", "b"],
    )
    assert evaluate_twoview(*folders, min_coverage="dense").all is None
    assert "mean" in call("twoview", *folders).stdout
    (tmp_path / "ours/a.pfm").unlink()
    with pytest.raises(InputError, match="no estimate for a"):
        evaluate_twoview(*folders)
    assert evaluate_twoview(*folders, subset=True).all.avgerr == 0


def test_wrong_sizes_and_swapped_files(tmp_path):
    estimate, truth, mask = write_pair(tmp_path, "a")
    assert_refused(call("twoview", truth, estimate, mask), 1, "swapped")
    assert_refused(call("twoview", mask, truth), 1, "8-bit")
    assert_refused(call("ETH3DTwoViewEvaluation", estimate, truth, truth), 1, "PNG")
    estimate.write_bytes(pfm_bytes(TRUTH[:, :4]))
    assert_refused(call("ETH3DTwoViewEvaluation", estimate, truth, mask), 2, "4×2", "6×2")


def test_every_figure_by_hand():
    truth = np.full((1, 250), 10.0)
    estimate = truth + np.r_[np.arange(200) / 32, [np.nan] * 50]
    result = evaluate_twoview(estimate, truth, np.arange(250)[None] < 200)
    assert (result.all.coverage, result.non_occluded.coverage, result.covered()) == (0.8, 1, 0.8)
    assert not result.penalises_gaps()
    for errors in result.all, result.non_occluded:
        bad = errors.bad_0_5, errors.bad_1_0, errors.bad_2_0, errors.bad_4_0
        assert bad == (183 / 200, 167 / 200, 135 / 200, 71 / 200)
        quantiles = errors.a50, errors.a90, errors.a95, errors.a99
        assert quantiles == (100 / 32, 180 / 32, 190 / 32, 198 / 32)
        assert errors.avgerr == 99.5 / 32
        assert errors.rms == pytest.approx(np.sqrt(199 * 399 / 6) / 32)


def test_a_models_batch_and_channel_axes(tmp_path):
    np.savez(tmp_path / "a.npz", depth=1 / TRUTH, disparity=ESTIMATE[None, None])
    expected = evaluate_twoview(ESTIMATE, TRUTH).all
    assert evaluate_twoview(tmp_path / "a.npz", TRUTH[None]).all == expected


def test_disparities_where_there_is_no_estimate_or_no_pixel():
    result = evaluate_twoview(np.full((2, 4), np.nan), np.ones((2, 4)), np.zeros((2, 4), bool))
    errors = result.all
    assert (errors.bad_0_5, errors.bad_4_0, errors.avgerr, errors.a50) == (1, 1, None, None)
    assert (errors.coverage, result.non_occluded.coverage) == (0, 1)


def test_a_disparity_may_be_as_large_as_the_image_is_wide():
    errors = evaluate_twoview([[4, -4, 4.5, -4.5]], np.ones((1, 4))).all
    assert (errors.coverage, errors.avgerr) == (0.5, 4)


def test_a_submission_holds_the_estimate_as_its_options_read_it(tmp_path):
    disparity = np.array([[1, 2], [np.inf, 4]], np.float32)
    np.save(tmp_path / "e.npy", np.where(np.isinf(disparity), np.inf, -16 * disparity)[::-1])
    options = {"estimate_scale": -16, "estimate_rows": "upside-down"}
    with open(tmp_path / "e.pfm", "wb") as file:
        PACKER.write([tmp_path / "e.npy"], options, None, file)
    assert np.array_equal(open_map(tmp_path / "e.pfm").rows(), disparity)
