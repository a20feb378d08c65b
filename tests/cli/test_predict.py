import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.io import wavfile

from demur import load
from tests.samples import loans, prices, waves
from tests.servers import upload


def answers(result):
    return pd.read_csv(io.StringIO(result.out), dtype={"id": str})


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr("demur.app.batch.scoring.BLOCK_CELLS", 2000)


def test_rows_keep_their_id_and_order_across_blocks(demur, loan_model, small_blocks):
    loan_model.save("m")
    X, y = loans(3000, seed=5)
    ids = ["=1+1", *(f"{n:05d}" for n in range(2999, 0, -1))]
    X.loc[7, "home"] = "boat"
    X.assign(id=ids, label=y, branch="north").to_csv("new.csv", index=False)
    result = demur("predict m new.csv")
    found, expected = answers(result), loan_model.decide(X)
    assert " ".join(found) == "id label rejected reason winner conf variance p_bad p_good"
    assert found.id.tolist() == ["'=1+1", *ids[1:]]
    for name in ("label", "rejected", "winner"):
        assert found[name].tolist() == getattr(expected, name).tolist()
    assert found.reason.fillna("").tolist() == [reason or "" for reason in expected.reason]
    np.testing.assert_allclose(found[["p_bad", "p_good"]], expected.probabilities, atol=1e-5)
    assert f"Rejected {expected.rejected.sum():,} of 3,000 rows" in result.err
    assert "'boat'" in result.err
    kept = answers(demur("predict m new.csv --keep label --keep age"))
    assert kept.input_label.tolist() == y.tolist()


def test_regression_gives_intervals(demur, price_model):
    price_model.save("m")
    X, _ = prices(20, seed=5)
    X.to_csv("new.csv", index=False)
    found = answers(demur("predict m new.csv"))
    assert " ".join(found) == "value lower upper rejected reason winner conf variance"
    np.testing.assert_allclose(found.upper, price_model.decide(X).upper)


def test_no_rows_give_the_header(demur, loan_model):
    loan_model.save("m")
    Path("new.csv").write_text("age,income,debt,home\n")
    assert demur("predict m new.csv").out.splitlines()[1:] == []


def test_a_late_fault_is_named_and_spares_the_earlier_output(demur, loan_model, small_blocks):
    loan_model.save("m")
    Path("new.csv").write_text("age,income,debt,home\n" + "30,20,1,own\n" * 5000 + "old,1,1,own\n")
    Path("out.csv").write_text("earlier")
    error = demur("predict m new.csv -o out.csv", fails=True).error
    assert "new.csv: Row 5001, column 'age': 'old' is not a number" in error
    assert Path("out.csv").read_text() == "earlier"
    assert len(list(Path().iterdir())) == 3


def test_evaluate_shows_what_the_model_measures(demur, loan_model):
    loan_model.save("m")
    X, y = loans(300, seed=5)
    X.assign(label=y.str.upper().mask(X.index == 0)).to_csv("test.csv", index=False)
    out, quality = demur("evaluate m test.csv").out, loan_model.evaluate(X[1:], y[1:])
    assert "Left out 1 of 300 rows" in out
    assert re.search(rf"among accepted rows +{quality.accepted_error:.1%}", out)
    bad = quality.classes["bad"]
    assert re.search(rf"bad +{bad.rows} +{bad.reject_rate:.1%} +\(.*?\) +{bad.missed} ", out)
    assert "trained on" not in out
    X, y = loans()
    X.assign(label=y).to_csv("test.csv", index=False)
    assert (
        "100% of these rows, or their groups, were trained on" in demur("evaluate m test.csv").out
    )
    X.assign(label=y.mask(X.index == 9, "fair")).to_csv("test.csv", index=False)
    assert "Row 10 has the label 'fair'" in demur("evaluate m test.csv", fails=True).error


def test_a_folder_of_waveforms_trains_predicts_and_uploads(demur, client):
    X, y = waves(40)
    for n, (trace, label) in enumerate(zip(X, y, strict=True)):
        Path("clips", label).mkdir(parents=True, exist_ok=True)
        wavfile.write(f"clips/{label}/{n}.wav", 64, trace)
    Path("clips/notes.txt").write_text("about the clips")
    out = demur("train clips --ensemble spectrum --members 8").out
    assert "128 samples, 2 s at 64 Hz" in out
    assert "notes.txt" in out
    model = load("clips.demur")
    assert (model.schema.sample_rate, model.target.classes) == (64, ("high", "low"))
    found = answers(demur("predict clips.demur clips"))
    assert (found.label == found.file.str.split("/").str[0]).all()
    assert re.search(r"on all rows +0.0%", demur("evaluate clips.demur clips").out)

    wavfile.write("long.wav", 64, X[:2].ravel())
    assert "--start" in demur("predict clips.demur long.wav", fails=True).error
    Path("meta.csv").write_text("file;start\nlong;2,0\nlong.wav;0\n")
    found = answers(demur("predict clips.demur long.wav --meta meta.csv"))
    assert (found.label.tolist(), found.window_start.tolist()) == (["high", "low"], [2, 0])

    upload(client, "clips", model)
    body, kind = Path("long.wav").read_bytes(), {"Content-Type": "audio/wav"}
    reply = client.post("/v1/models/clips/predict?start=2", content=body, headers=kind).json()
    assert (reply["predictions"][0]["label"], reply["window"]["start"]) == ("high", 2)


def test_a_meta_file_labels_the_windows_of_long_recordings(demur):
    X, y = waves(24)
    Path("long").mkdir()
    for n, traces in enumerate(X.reshape(12, -1)):
        wavfile.write(f"long/{n}.wav", 64, traces)
    meta = pd.DataFrame({"file": np.arange(24) // 2, "start": [0, 2] * 12, "kind": y})
    meta.to_csv("meta.csv", index=False)
    line = "train long --meta meta.csv --target kind --ensemble spectrum --members 8"
    assert "--window" in demur(line, fails=True).error
    assert "24 rows in 12 groups" in demur(f"{line} --window 2").out
    assert load("long.demur").predict(X).tolist() == y.tolist()
    meta[2:].to_csv("meta.csv", index=False)
    assert "No row names the file 0.wav" in demur(f"{line} --window 2 -o b", fails=True).error


def test_explain_adds_pythons_columns_across_blocks(demur, loan_model, small_blocks, monkeypatch):
    monkeypatch.setattr("demur.app.batch.weight_columns._ENTRIES_AT_ONCE", 500)
    loan_model.save("m")
    X, _ = loans(700, seed=5)
    X.loc[:99, "home"] = "=1+1"
    X.to_csv("new.csv", index=False)
    written = answers(demur("predict m new.csv --explain 2"))
    assert " ".join(written).endswith("p_good column_1 value_1 effect_1 column_2 value_2 effect_2")
    for place in (1, 2):
        entries = [[*row, {}, {}][place - 1] for row in loan_model.explain(X, top=2)]
        expected = pd.DataFrame(entries)
        assert written[f"column_{place}"].fillna("").tolist() == expected.column.fillna("").tolist()
        np.testing.assert_allclose(written[f"effect_{place}"], expected.effect, atol=1e-5)
    assert "'=1+1" in {*written.value_1, *written.value_2}
    by_age = written.column_1 == "age"
    np.testing.assert_allclose(written.value_1[by_age].astype(float), X.age[by_age])

    X[:0].to_csv("none.csv", index=False)
    assert demur("predict m none.csv --explain 99").out.endswith(",effect_4\n")
    assert "--per" in demur("predict m new.csv --explain 2 --per home", fails=True).error
