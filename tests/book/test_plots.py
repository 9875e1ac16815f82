"""The plots leave their marks room, and the attention pictures stay as bright as their photographs."""

import io
import re

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.figure import Figure

import cdelib
from book.catalog import ROOT
from cdetools.study.pictures import outline_attention
from cdetools.study.plots import plot_scores, write_title
from cdetools.study.published import PUBLISHED


@pytest.fixture
def first_panels():
    def draw(notebook):
        plot_scores(cdelib.report(ROOT / "results" / f"{notebook}.json").tables[:1], PUBLISHED.get(notebook, ()))
        return plt.gcf().axes

    plt.switch_backend("agg")
    yield draw
    plt.close("all")


def marks_of(axes):
    return [x for line in axes.lines if line.get_marker() != "None" for x in line.get_xdata()]


@pytest.mark.parametrize("notebook", ["ablation_alpha", "acia_cmnist", "single_object", "real_world"])
def test_every_mark_is_in_view_and_the_marks_fill_the_axis(first_panels, notebook):
    for axes in first_panels(notebook):
        (low, high), marks = axes.get_xlim(), marks_of(axes)
        assert low < min(marks) <= max(marks) < high
        assert max(marks) - min(marks) > 0.4 * (high - low) or high - low < 0.14


def test_the_published_figures_and_a_distant_majority_are_still_shown(first_panels):
    ours, published = first_panels("ablation_alpha")
    assert sorted(marks_of(published)) == [0.21, 0.27, 0.28, 0.29, 0.31, 0.33]  # Table 6
    assert any("Majority class: 0.1" in text.get_text() for text in ours.texts)


def test_attention_is_outlined_in_both_frames_and_darkens_nothing():
    axes, pixels, heat = Figure().add_subplot(), np.full((80, 166, 3), 60, np.uint8), np.zeros((8, 8))
    heat[2, 5] = 1
    axes.imshow(pixels, extent=(0, 166, 80, 0))
    outline_attention(axes, heat)
    assert (axes.images[0].get_array() == 60).all()
    centres = [(ring.min(axis=0) + ring.max(axis=0)) / 2 for ring in axes.collections[0].allsegs[0]]
    assert np.allclose(sorted(map(tuple, centres)), [(55, 25), (141, 25)], atol=1)


def test_a_title_in_any_script_is_drawn_without_a_missing_glyph():
    axes = Figure().add_subplot()
    write_title(axes.set_title, "開ける $x$\nsays open ✓", size=11)
    axes.figure.savefig(io.BytesIO())  # a missing glyph would warn, and warnings are errors here
    assert re.fullmatch(r"\S+ \$x\$\nsays open \S+", axes.get_title())
