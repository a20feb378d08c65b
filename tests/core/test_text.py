"""Free text, and the spelling of categories."""

import re
from collections import Counter
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.svm import LinearSVC

from demur import ICMClassifier, load
from demur.core.data.kinds.free_text import is_free_text
from demur.core.errors import OptionError
from demur.core.free_text.linear import fit_linear
from demur.core.free_text.terms import terms_of
from demur.core.kernels.words import HASH_BITS, LETTERS, PAIR, WORD
from demur.core.records import to_bytes
from tests.cli.conftest import demur  # noqa: F401
from tests.samples import loans, records, reviews
from tests.servers import in_process, upload

# ruff: noqa: F811
NEW, LABELS = reviews(1000, seed=1)


@pytest.fixture(scope="module")
def model():
    return ICMClassifier(n_members=12, random_state=0).fit(*reviews()).model_


def test_text_is_learnt_and_its_figures_come_true(model):
    found = model.evaluate(NEW, LABELS)
    assert model.schema.free_text == ("review",) and not found.warnings
    assert found.error < 0.14 and abs(found.error - model.quality.error) < 0.05


def test_text_that_tells_nothing_promises_nothing():
    rng = np.random.default_rng(0)
    words = ["".join(rng.choice(list("abcdefgh"), 5)) for _ in range(800)]
    X = pd.DataFrame({"note": [" ".join(rng.choice(words, 12)) for _ in range(500)]})
    fitted = ICMClassifier(n_members=12, random_state=0).fit(X, rng.integers(2, size=500))
    assert fitted.model_.quality.error > 0.43


def test_copied_texts_do_not_flatter_the_error():
    X, y = reviews(200)
    thrice = np.tile(np.arange(200), 3)
    with pytest.warns(match="copies"):
        fitted = ICMClassifier(n_members=12, random_state=0).fit(
            X[["review"]].iloc[thrice], y[thrice]
        )
    assert fitted.model_.quality.error > 0.06


def test_rows_declared_independent_are_not_tied_by_their_texts():
    X, y = reviews(200)
    thrice = np.tile(np.arange(200), 3)
    estimator = ICMClassifier(n_members=6, independent=True, random_state=0)
    assert not estimator.fit(X[["review"]].iloc[thrice], y[thrice]).model_.dependence.copies


def test_a_text_gets_one_answer_by_every_way_in(model, tmp_path):
    model.save(tmp_path / "m")
    whole = model.decide(NEW[:300]).conf
    assert np.array_equal(load(tmp_path / "m").decide(records(NEW[:300])).conf, whole)
    assert np.array_equal([model.decide(NEW[k : k + 1]).conf[0] for k in range(9)], whole[:9])
    shouted = NEW[:300].assign(review=NEW.review[:300].str.upper().str.replace(" ", " \n "))
    assert np.array_equal(model.decide(shouted).conf, whole)
    with in_process(tmp_path) as client:
        upload(client, "m", model)
        served = client.post("/v1/models/m/predict", json={"rows": records(NEW[:5])}).json()
    assert [one["conf"] for one in served["predictions"]] == pytest.approx(whole[:5])
    assert not any(one.get("unknown_categories") for one in served["predictions"])


@pytest.mark.parametrize(
    "text", [None, "", " ?! ", "Das Paket kam leider erst gestern an", "包裹昨天才到达这里"]
)
def test_empty_and_alien_text_is_unfamiliar(model, text):
    assert model.decide([{"review": text, "weight": 0.0}]).reason[0] == "unfamiliar"


def test_ordinary_text_is_familiar(model):
    assert np.mean(model.decide(NEW).reason == "unfamiliar") < 0.01


def test_the_file_holds_no_text(model):
    assert b"splendid" not in to_bytes(model)


def test_a_new_category_is_read_by_its_spelling():
    def titles(rows, seed):
        rng = np.random.default_rng(seed)
        fields = ["".join(rng.choice(list("abcdefgh"), 6)) for _ in range(100)]
        senior = rng.random(rows) < 0.5
        names = [
            f + ("chief" if s else "clerk")
            for f, s in zip(rng.choice(fields, rows), senior, strict=True)
        ]
        return pd.DataFrame({"title": names}), senior

    model = (
        ICMClassifier(n_members=12, independent=True, random_state=0).fit(*titles(500, 0)).model_
    )
    assert not model.schema.free_text and model.evaluate(*titles(200, 1)).error < 0.05


@pytest.mark.parametrize(
    ("name", "form", "expected"),
    [
        ("subject", "cannot log in {}", True),
        ("text", "包裹昨天才到达{}", True),
        ("code", "AB-{}-X9", False),
        ("who", "Anna Smith{}", False),
        ("address", "{} long street, old town", False),
        ("contact", "anna{}@example.org", False),
    ],
)
def test_free_text_is_told_from_identifiers(name, form, expected):
    assert is_free_text(name, [form.format(k) for k in range(50)]) == expected


def test_the_user_overrules(demur):
    X, y = reviews(120)
    X.assign(label=y).to_csv("r.csv", index=False)
    line = "train r.csv -o m --ensemble standard --solver ridge"
    assert re.search("review +free text", demur(line).out)
    assert re.search("review +text", demur(f"{line} --text review").out)
    assert re.search("weight +free text", demur(f"{line} --prose weight").out)
    assert "both" in demur(f"{line} --prose review --text review", fails=True).error
    with pytest.raises(OptionError, match="not a column"):
        ICMClassifier(prose=["note"]).fit(*loans(50))


@given(st.lists(st.text("abc d", max_size=30), min_size=1, max_size=5))
def test_terms_are_counted_as_plain_python_counts_them(texts):
    ((rows, terms, counts),) = terms_of(texts, spelled=True)
    for row, text in enumerate(texts):
        words = text.split()
        runs = [
            f" {w} "[at : at + n]
            for w in words
            for n in range(2, 6)
            for at in range(len(w) + 3 - n)
        ]
        for kind, items in (
            (WORD, words),
            (PAIR, pairwise(words)),
            (LETTERS, runs),
        ):
            own, expected = counts[(rows == row) & (terms >> HASH_BITS == kind)], Counter(items)
            assert own.sum() == expected.total()
            assert len(expected) - 1 <= len(own) <= len(expected)  # two hashes may collide


@pytest.mark.parametrize("hinge", [False, True])
def test_the_linear_fit_is_the_textbook_one(hinge):
    rng = np.random.default_rng(0)
    x = sparse.random_array((80, 30), density=0.2, rng=rng, dtype=np.float32, format="csr")
    y, trains = np.sign(rng.normal(size=(80, 1))), rng.random((80, 2)) < 0.7
    found = fit_linear(x, y, np.full(80, 0.5, np.float32), trains, hinge, rng, epochs=300)
    a, b = np.hstack([x.toarray(), np.full((80, 1), 0.5)])[trains[:, 1]], y[trains[:, 1], 0]
    expected = np.linalg.solve(a.T @ a + 0.5 * np.eye(31), a.T @ b)
    if hinge:
        expected = LinearSVC(C=1, fit_intercept=False, tol=1e-8).fit(a, b).coef_[0]
    assert found[:-1, 1, 0] == pytest.approx(expected[:-1], abs=2e-3)


def test_the_telling_word_weighs_most(model, tmp_path):
    row = {"review": re.sub("broken|stale", "Dreadful", NEW.review[0]), "weight": 0.0}
    with in_process(tmp_path) as client:
        upload(client, "m", model)
        reply = client.post("/v1/models/m/predict?columns=true", json={"rows": [row]}).json()
    column = reply["predictions"][0]["columns"][0]
    assert (column["column"], column["words"][0]["word"]) == ("review", "dreadful")
    assert column["words"][0]["effect"] > 0.1
