import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from demur.app.cli.main import cli
from demur.app.experiments import spirals, sunspots
from demur.core.errors import InputError
from tests.papers.samples import cycles
from tests.samples import waves


def reproduce(folder, *arguments):
    result = CliRunner().invoke(cli, ["reproduce", *map(str, arguments), "-o", str(folder)])
    assert result.exit_code == 0, result.exception
    pictures = {path.stem for path in folder.glob("*.png") if path.read_bytes()[1:4] == b"PNG"}
    return result.output, pictures


def test_the_spirals_are_the_classic_194_points():
    points, labels = spirals.arms()
    assert np.bincount(labels).tolist() == [97, 97]
    np.testing.assert_allclose(points[[0, 96, 97]], [[0, 6.5], [0, 0.5], [0, -6.5]], atol=1e-12)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("year,count\n1700,many\n", "'many' is not a number"),
        (cycles().drop(150).to_csv(index=False), "no count for 1850"),
    ],
    ids=["words", "gap"],
)
def test_a_bad_file_of_sunspots_is_named(tmp_path, text, message):
    (tmp_path / "spots.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        sunspots.read_series(tmp_path / "spots.csv")


@pytest.mark.system
def test_noise_and_decay_let_forty_networks_find_the_spirals():
    plain, tamed = (
        spirals.train(noise, decay, 40, seed=0).score(*spirals.bands())
        for noise, decay in ((0, 0), (spirals.NOISE, spirals.DECAY))
    )
    assert tamed >= max(0.97, plain + 0.15)


@pytest.mark.system
def test_the_spirals_command(tmp_path):
    output, pictures = reproduce(tmp_path, "spirals", "--members", 5)
    assert "noise and decay" in output
    assert pictures == {"spirals-figure-4", "spirals-figure-5"}


@pytest.mark.system
def test_the_test_years_choose_nothing(tmp_path):
    series, notes = cycles(), []
    for factor in (1, 3):
        series.loc[series.year > 1920, "count"] *= factor
        series.to_csv(tmp_path / "spots.csv", index=False)
        output, pictures = reproduce(tmp_path, "sunspots", tmp_path / "spots.csv", "--members", 5)
        lines = output.splitlines()
        table = [line.rsplit(maxsplit=1) for line in lines if ", Q =" in line]
        notes.append([[line for line in lines if "Chosen" in line], *zip(*table, strict=True)])
    assert notes[0][:2] == notes[1][:2]
    assert notes[0][2] != notes[1][2]
    assert pictures == {"sunspots-figure-1", "sunspots-figure-2"}


@pytest.mark.system
def test_the_seismic_command_compares_every_method(tmp_path):
    X, y = waves(150)
    pd.DataFrame(X).add_prefix("t").assign(label=y).to_csv(tmp_path / "traces.csv", index=False)
    output, pictures = reproduce(tmp_path, "seismic", tmp_path / "traces.csv", "--members", 8)
    assert "Trained on 100 traces and tested on 50" in output
    methods = ("single net", "best ensemble", "fixed weights", "CRA", "winner takes all")
    *ranked, unranked = (float(output.split(method)[1].split()[0]) for method in methods)
    # The envelope cannot hear pitch, yet wins rows by CONF unless its rank holds it back.
    assert max(ranked) < 0.1
    assert max(ranked) < unranked < 0.4
    assert pictures == {"seismic"}
