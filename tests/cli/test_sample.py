from pathlib import Path

import pandas as pd


def test_the_sample_is_the_same_every_time_and_its_files_share_no_application(demur):
    demur("sample a/b")
    demur("sample c")
    files = sorted(Path("a/b").iterdir())
    assert [one.read_bytes() for one in files] == [
        Path("c", one.name).read_bytes() for one in files
    ]
    numbers = pd.concat(pd.read_csv(one).number for one in files if "outcomes" not in one.name)
    assert numbers.is_unique
    may, outcomes = pd.read_csv("c/may.csv"), pd.read_csv("c/may-outcomes.csv")
    assert "label" not in may and may.number.equals(outcomes.number)


def test_the_sample_overwrites_nothing(demur):
    Path("new.csv").write_text("mine")
    assert "new.csv exists" in demur("sample .", fails=True).error
    assert [(one.name, one.read_text()) for one in Path().iterdir()] == [("new.csv", "mine")]
