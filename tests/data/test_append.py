"""Adding photos to a table that a person has edited."""

import openpyxl
import pytest
from PIL import Image

import cdelib


def photograph(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        for side, colour in (("before", (len(list(folder.rglob("*"))), 0, 0)), ("after", "blue")):
            Image.new("RGB", (8, 8), colour).save(folder / f"{name}_{side}.png")


@pytest.mark.parametrize(
    ("separator", "encoding", "ending"),
    [(",", "utf-8", "\n"), (";", "cp1252", "\r\n"), ("\t", "utf-16", "\r\n"), (",", "utf-8-sig", "\n")],
)
def test_append_leaves_every_byte_of_the_old_rows(cli, tmp_path, separator, encoding, ending):
    photograph(tmp_path, "open/1", "open/2", "close/3")
    lines = [
        "My labels,,,",
        "Note,After image,Before image,Action",
        "déjà vu,open/1_after.png,open/1_before.png,007",
        "",
    ]
    old = ending.join(lines).replace(",", separator).encode(encoding)
    (table := tmp_path / "pairs.csv").write_bytes(old)
    assert "The table lacks 4 photos" in cli("check", tmp_path)[1]
    assert "Added 2 pairs" in cli("pairs", tmp_path, "--append")[1]
    assert table.read_bytes().startswith(old)
    rows = cdelib.load_pairs(tmp_path).table
    assert rows["action"].tolist() == ["007", "close", "open"]
    assert rows["before"].tolist()[1:] == ["close/3_before.png", "open/2_before.png"]
    assert "unlisted" not in cdelib.check(tmp_path)
    assert "Added 0 pairs" in cli("pairs", tmp_path, "--append")[1]
    assert cli("pairs", tmp_path)[0] == 1  # the result is no draft, to be renewed


def test_append_keeps_a_workbooks_other_sheets(cli, tmp_path):
    photograph(tmp_path, "open/1", "=close/2")
    book = openpyxl.Workbook()
    book.active.append(["remember the milk"])
    for row in (["before", "after", "action", "day"], ["open/1_before.png", "open/1_after.png", "mine", 3]):
        (book["Pairs"] if "Pairs" in book else book.create_sheet("Pairs")).append(row)
    book.save(tmp_path / "pairs.xlsx")
    assert cli("pairs", tmp_path, "--append")[0] == 0
    saved = openpyxl.load_workbook(tmp_path / "pairs.xlsx")
    assert (saved.worksheets[0]["A1"].value, saved["Pairs"]["D2"].value) == ("remember the milk", 3)
    assert cdelib.load_pairs(tmp_path).table["action"].tolist() == ["mine", "=close"]


def test_one_level_of_folders_gives_every_action(cli, tmp_path):
    photograph(
        tmp_path, *(f"{t}/{o}/{a}/1" for t in ("hook", "rake") for o in ("ball", "cube") for a in ("draw", "push"))
    )
    assert cli("pairs", tmp_path)[0] == 0
    table = cdelib.load_pairs(tmp_path).table
    assert (set(table["action"]), set(table["object"])) == ({"draw", "push"}, {"ball", "cube"})
    assert cli("pairs", tmp_path, "--levels", "tool/_/Action")[0] == 0
    assert cdelib.load_pairs(tmp_path).table.iloc[0, 2:].to_dict() == {"action": "draw", "tool": "hook"}
    assert "lies in only 3" in cli("pairs", tmp_path, "--levels", "a/b/c/action")[2]
    assert "Name each folder once" in cli("pairs", tmp_path, "--levels", "action/action")[2]


def test_append_reads_new_paths_by_the_levels_that_the_table_follows(cli, tmp_path):
    photograph(tmp_path, "press/ball/leftwards/1", "press/cube/rightwards/1")
    assert cli("pairs", tmp_path, "--levels", "tool/object/action")[0] == 0
    photograph(tmp_path, "lift/cone/upwards/1")
    assert cli("pairs", tmp_path, "--append")[0] == 0
    added = cdelib.load_pairs(tmp_path).table.iloc[-1]
    assert (added["tool"], added["object"], added["action"]) == ("lift", "cone", "upwards")
