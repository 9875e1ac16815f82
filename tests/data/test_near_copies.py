import numpy as np
import pytest
from data.makers import write_csv
from PIL import Image, ImageDraw

from cdelib.data.near_copies import near_copies_across
from cdetools.runs.checking import report_on


def photo(seed):
    coarse = np.random.default_rng(seed).integers(0, 256, (6, 8, 3), dtype=np.uint8)
    return Image.fromarray(coarse).resize((320, 240), Image.Resampling.BICUBIC)


def with_a_spot(image):
    ImageDraw.Draw(image).ellipse((100, 100, 108, 108), "black")
    return image


def report_with(folder, other, *, groups="abc", **saving):
    """Three pairs, whose last frame is `other` in the place of a photo of its own."""
    for seed in range(5):
        photo(seed).save(folder / f"{seed}.png")
    other.save(folder / "5.jpg", **saving)
    rows = [[f"{2 * at}.png", f"{2 * at + 1}.{'jpg' if at == 2 else 'png'}", "x", groups[at]] for at in range(3)]
    return report_on(write_csv(folder / "pairs.csv", [["before", "after", "action", "group"], *rows]))


def named(report):
    return [problem.rows for problem in report.warnings if problem.kind == "near-copies"]


@pytest.mark.parametrize(("size", "quality"), [((320, 240), 90), ((320, 240), 50), ((100, 100), 75), ((800, 600), 75)])
def test_a_saved_or_resized_copy_is_named(tmp_path, size, quality):
    report = report_with(tmp_path, photo(0).resize(size), quality=quality)
    assert named(report) == [(2, 4)]
    assert "0.png and 5.jpg are near copies" in report.text()
    assert "5.jpg (row 4) and 0.png (row 2)" in near_copies_across(report, ["ood", "val", "train"])[0]
    assert near_copies_across(report, ["train", "iid", "train"]) == []
    assert near_copies_across(report, ["iid", "train", "val"]) == []


@pytest.mark.parametrize(
    "other",
    [photo(9), with_a_spot(photo(0)), photo(0).convert("L"), photo(4)],
    ids=["another scene", "a small change", "another colour", "the pair's own frame"],
)
def test_other_pictures_are_not_near_copies(tmp_path, other):
    assert report_with(tmp_path, other, quality=95).near_copies == []


def test_copies_in_one_group_matter_only_if_a_split_parts_them(tmp_path):
    report = report_with(tmp_path, photo(0), groups="aba")
    assert named(report) == []
    assert near_copies_across(report, ["train", "train", "ood"])


def test_single_images_have_near_copies_too(tmp_path):
    report_with(tmp_path, photo(0))
    rows = [[name, "cat", "home"] for name in ("0.png", "1.png", "5.jpg")]
    report = report_on(write_csv(tmp_path / "images.csv", [["image", "label", "environment"], *rows]))
    assert named(report) == [(2, 4)]
    assert near_copies_across(report, ["train", "train", "iid"])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["hands", "icub", "chop", "droid"])
def test_the_real_sets_raise_no_false_alarm(real_data, name):
    assert named(report_on(real_data / name)) == []
