import json
import shutil
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from PIL import Image
from scipy import stats

import plantlit
from plantlit import Crop, Geometry, Photo, PlantlitError, Prediction, Rate
from plantlit.evaluation.survey import Surveyed, survey_of
from plantlit.features.record import Features
from plantlit.files import write_csv
from plantlit.inference.model import Card, Decision
from plantlit.tasks.single_label import SingleLabel
from tests.support import cli, marked, rows, write

CLASSES = ("healthy", "rust", "smut")
RATES = np.array([[0.9, 0.07, 0.03], [0.25, 0.7, 0.05], [0.1, 0.1, 0.8]])
"""How a weak model answers each class."""


def card(confusion=None, rates=(), later=()):
    pairs = [
        (a, b, confusion[i, j]) for i, a in enumerate(CLASSES) for j, b in enumerate(CLASSES) if confusion is not None
    ]
    return Card(
        "",
        "",
        SingleLabel(CLASSES),
        Features(),
        Crop(rates=rates),
        decision=Decision(confusions=[[pairs, *later]] * bool(pairs)),
    )


def photos_of(said, folder="plot", status="ok", true=()):
    return [
        Surveyed(
            Prediction(f"{folder}/{n}.jpg", CLASSES[one], 1, status, {}),
            (folder, status, n),
            None,
            Photo("", CLASSES[true[n]]) if n < len(true) else None,
        )
        for n, one in enumerate(said)
    ]


def found(survey, name, folder="plot"):
    return next(row for row in survey.rows if (row.folder, row.name) == (folder, name))


def test_a_flawless_model_gets_the_count_with_the_exact_binomial_interval():
    crop = [Rate("rust among the sick", ["rust"], ["rust", "smut"])]
    survey = survey_of(
        card(1e6 * np.eye(3), crop), photos_of([0] * 60 + [1] * 10 + [2] * 30) + photos_of([1] * 5, status="unfamiliar")
    )
    for name, count, total in (("rust", 10, 100), ("rust among the sick", 10, 40), ("any disease", 40, 100)):
        assert found(survey, name)[3:] == pytest.approx(
            [count, total, count / total, *stats.binomtest(count, total).proportion_ci()], abs=0.02
        )
    assert found(survey, "unfamiliar")[3:5] == (5, 105)


def test_the_share_undoes_the_models_errors():
    said = np.repeat([0, 1, 2], np.round(np.array([300, 600, 100]) @ RATES).astype(int))
    row = found(survey_of(card(1000 * RATES), photos_of(said)), "rust")
    assert (row.count, row.share) == (451, pytest.approx(0.6, abs=0.005))


def test_an_updated_models_interval_allows_for_its_errors_on_the_new_farm():
    new_farm = [("healthy", "healthy", 10), ("rust", "rust", 6), ("rust", "healthy", 4), ("smut", "smut", 10)]
    said = photos_of([0] * 280 + [1] * 120)  # From half and half, there.
    first, updated = (found(survey_of(card(500 * np.eye(3), later=later), said), "rust") for later in ([], [new_farm]))
    assert first.high < 0.5 < updated.high
    assert updated.low <= first.low


@pytest.mark.parametrize("checked", [0, 50])
def test_the_intervals_hold_the_true_share(checked):
    random, held = np.random.default_rng(0), []
    for share in np.linspace(0.01, 0.9, 80):
        true = random.choice(3, 200, p=[0.7 * (1 - share), share, 0.3 * (1 - share)])
        said = (random.random((200, 1)) > RATES.cumsum(1)[true]).sum(1)
        # With checks, what the model knows of its errors at home is wrong.
        known = 100 * np.eye(3) if checked else np.array([random.multinomial(100, row) for row in RATES])
        row = found(survey_of(card(known), photos_of(said, true=true[:checked])), "rust")
        held.append((row.low <= share <= row.high, row.high - row.low))
    assert np.mean(held, 0)[0] >= 0.93
    assert np.mean(held, 0)[1] < 0.4


def test_where_many_photos_are_unfamiliar_there_is_no_share_until_some_are_checked():
    said = [0, 1] * 20
    survey = survey_of(card(np.eye(3)), photos_of(said, "a/away", "unfamiliar") + photos_of(said * 9, "a/home"))
    assert [found(survey, "rust", folder).share for folder in ("a/away", "a/home", "a")] == [
        None,
        pytest.approx(0.5, abs=0.1),
        pytest.approx(0.5, abs=0.1),
    ]
    checked = survey_of(card(np.eye(3)), photos_of(said, status="unfamiliar", true=[1] * 20))
    assert found(checked, "rust").share == pytest.approx(1, abs=0.1)


@pytest.fixture
def farm():
    """Two plots, 111 metres apart, with 2 and 6 rusty leaves of 8."""
    for plot, (name, sick) in enumerate((("north/<b>1", 2), ("south/=2", 6))):
        exif = Image.Exif()
        exif.get_ifd(0x8825).update({1: "S", 2: (10, 30, 3.6 * plot), 3: "W", 4: (48, 0, 0)})
        for number in range(8):
            write(
                marked(2 if number < sick else 1, [3, plot, number]),
                Path("farm", name, f"{number}.jpg"),
                quality=92,
                exif=exif,
            )
    Image.open("farm/south/=2/0.jpg").resize((192, 144)).save("farm/south/=2/copy.png")
    shutil.copy("farm/south/=2/0.jpg", "farm/south/=2/same.jpg")


def test_totals_go_up_the_tree_and_count_copies_once(run_of, farm):
    cli("predict", run_of("probe"), "farm", "--out", "a.csv", "--summary", "s.csv")
    totals = {row["folder"]: int(row["total"]) for row in rows("s.csv") if row["name"] == "unreadable"}
    assert totals == {"farm": 16, "farm/north": 8, "farm/north/<b>1": 8, "farm/south": 8, "farm/south/=2": 8}


def test_the_default_model_decodes_each_photo_once_and_still_finds_copies_and_places(default_run, run_of, farm):
    with patch.object(Geometry, "read", autospec=True, side_effect=Geometry.read) as read:
        cli("predict", default_run, "farm", "--out", "a.csv", "--summary", "once.geojson")
    assert read.call_count == len(rows("a.csv"))
    plantlit.survey(run_of("probe"), "farm", out="twice.geojson")
    once, twice = (json.loads(Path(f"{name}.geojson").read_bytes())["features"] for name in ("once", "twice"))
    assert [plot["geometry"] for plot in once] == [plot["geometry"] for plot in twice]
    assert [row.total for row in plantlit.survey(default_run, "farm").rows if row.name == "unreadable"] == [
        16,
        *[8] * 4,
    ]


def test_the_map_and_the_page_place_and_rank_the_plots(run_of, farm, page):
    plantlit.survey(run_of("probe"), "farm", out="s.geojson")
    north, south = json.loads(Path("s.geojson").read_bytes())["features"]
    assert [north["geometry"]["coordinates"], south["geometry"]["coordinates"]] == [[-48, -10.5], [-48, -10.501]]
    assert south["properties"]["rate any disease"] == pytest.approx(0.75, abs=0.15)
    cli("predict", run_of("probe"), "farm", "--out", "a.csv", "--summary", "s.html")
    page.goto(Path("s.html").absolute().as_uri())
    assert page.locator("summary").all_inner_texts()[:2] == ["1. south/=2", "2. north/<b>1"]
    second, first = (circle.bounding_box()["y"] for circle in page.locator("#map circle").all())
    assert second < first


def test_only_fair_checks_count(run_of, photos, farm):
    shutil.copy(
        photos / next(row["path"] for row in rows(run_of("probe") / "split.csv") if row["split"] == "train"),
        "farm/old.jpg",
    )
    table = [
        ("north/<b>1/0.jpg", "Smut", "random"),
        ("north/<b>1/1.jpg", "rust", "model"),
        ("old.jpg", "rust", "random"),
    ]
    write_csv(Path("t.csv"), ("path", "label", "chosen_by"), table)
    survey = plantlit.survey(run_of("probe"), "farm", "t.csv")
    assert "corrected by 1 checked" in survey.notes[0]
    assert found(survey, "Smut", "farm").share > 0
    cli("predict", run_of("probe"), "farm", "--out", "a.csv")
    with pytest.raises(PlantlitError, match="table of predictions"):
        cli("predict", run_of("probe"), "farm", "--summary", "s.csv", "--checked", "a.csv")
