"""Routing free text with an encoder: against the same encoder under logistic regression, against
TF-IDF, and against demur without it.

After the data folder, name any of the parts banking, left_out, business and off_topic.
"""

import sys
import warnings
from functools import cache

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from benchmarks.business import FREE_TEXT, split
from benchmarks.peers.encoder import NAME, MiniLM
from benchmarks.promises import ranged
from benchmarks.protocol import data_folder, print_row, promises_by_situation
from benchmarks.tables import risks
from demur import DependenceWarning, ICMClassifier

REJECT_RATE = 0.15
FEW = 20  # texts a class
SEEDS = (0, 1, 2)  # each draws its own few texts, and its own classes to leave out
LEFT_OUT = 15


@cache
def banking(folder):
    """The training and the test rows, each with the peer's embedding from the full graph."""
    encode = MiniLM()
    frames = [pd.read_csv(folder / f"text/banking77_{part}.csv") for part in ("train", "test")]
    return [frame.assign(embedding=list(encode(frame.text.tolist()))) for frame in frames]


def few_of_each(train, seed):
    return train.sample(frac=1, random_state=seed).groupby("label").head(FEW)


def tuned(features, labels):
    search = GridSearchCV(
        LogisticRegression(max_iter=300), {"C": [3, 10, 30, 100, 300]}, scoring="neg_log_loss", cv=3
    )
    return search.fit(features, labels).best_estimator_


def peers(train, test):
    """Each peer's best label and its probability, for the test rows."""
    encoder = tuned(np.stack(train.embedding), train.label)
    words = make_pipeline(
        TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True),
        LogisticRegression(C=30, max_iter=300),
    ).fit(train.text, train.label)
    shares = encoder.predict_proba(np.stack(test.embedding)), words.predict_proba(test.text)
    return [(encoder.classes_[each.argmax(axis=1)], each.max(axis=1)) for each in shares]


def router(train):
    estimator = ICMClassifier(encoder=NAME, reject_rate=REJECT_RATE, random_state=0)
    return estimator.fit(train[["text"]], train.label).model_


def accepted_errors(folder):
    """The peers accept as many rows as demur does, by their top probability."""
    train, test = banking(folder)
    truth = test.label.to_numpy()
    print_row(
        *("texts a class", "rejected promised", "rejected", "error promised", "accepted error"),
        *("encoder's", "ratio", "TF-IDF's", "ratio", "answered by words"),
    )
    samples = [(f"{FEW}, draw {seed}", few_of_each(train, seed)) for seed in SEEDS]
    for name, rows in [*samples, ("all", train)]:
        model = router(rows)
        decision = model.decide(test[["text"]])
        accepted = ~decision.rejected
        ours = (decision.label != truth)[accepted].mean()
        cells = []
        for labels, top in peers(rows, test):
            theirs = risks(labels != truth, top)[accepted.sum() - 1]
            cells += [f"{theirs:.4f}", ours / theirs]
        parts = model.predictor.by_digest
        of_words = [name for name, each in model.ensembles.items() if not each.embeddings(parts)]
        print_row(
            *(name, ranged(model.quality, "reject_rate"), decision.rejected.mean()),
            *(ranged(model.quality, "accepted_error"), f"{ours:.4f}", *cells),
            np.isin(decision.winner, of_words).mean(),
        )


def left_out_classes(folder):
    """The peers reject as many texts of the trained classes as demur does."""
    train, test = banking(folder)
    print_row("texts a class", "rejected", "left-out texts accepted", "encoder's", "TF-IDF's")
    samples = [(f"{FEW}, draw {seed}", seed, few_of_each(train, seed)) for seed in SEEDS]
    for name, seed, rows in [*samples, ("all", SEEDS[0], train)]:
        left_out = np.random.default_rng(seed).choice(np.unique(train.label), LEFT_OUT, False)
        rows, is_other = rows[~rows.label.isin(left_out)], test.label.isin(left_out).to_numpy()
        rejected = router(rows).decide(test[["text"]]).rejected
        rate = rejected[~is_other].mean()
        theirs = [
            np.mean(top[is_other] >= np.quantile(top[~is_other], rate))
            for _, top in peers(rows, test)
        ]
        print_row(name, rate, 1 - rejected[is_other].mean(), *theirs)


def business_tables(folder):
    """Accepted errors are compared on as many rows as the model without an encoder accepts."""
    print_row(
        *("set", "encoder", "error", "AURC", "error at the same coverage"),
        *("rejected promised", "rejected", "error promised", "accepted error"),
    )
    for name in ("food_reviews", "bird_strikes"):
        _, (X, y, X_test, y_test) = split(folder / f"business/{name}.csv", with_text=True)
        accepted = None
        for encoder in (None, NAME):
            model = ICMClassifier(encoder=encoder, random_state=0).fit(X, y).model_
            decision = model.decide(X_test)
            accepted = accepted or int(np.sum(~decision.rejected))
            curve = risks(decision.label != y_test, decision.probabilities.max(axis=1))
            _, promised, found = promises_by_situation(model, model.evaluate(X_test, y_test))[0]
            print_row(
                *(name, "yes" if encoder else "no"),
                *(f"{figure:.4f}" for figure in (curve[-1], curve.mean(), curve[accepted - 1])),
                *(ranged(promised, "reject_rate"), found.reject_rate),
                *(ranged(promised, "accepted_error"), found.accepted_error),
            )


def other_topics(folder):
    """Train on 1,000 texts of one set, and send 500 others of each set."""
    files = ("text/banking77_test", "business/food_reviews", "business/bird_strikes")
    sets = {}
    for file in files:
        frame = pd.read_csv(folder / f"{file}.csv").rename(columns=dict.fromkeys(FREE_TEXT, "text"))
        sets[file] = frame[["text", "label"]].dropna().sample(1500, random_state=1)
    print_row("trained on", "encoder", *(f"{file}: unfamiliar, accepted" for file in files))
    for file, rows in sets.items():
        for encoder in (None, NAME):
            estimator = ICMClassifier(encoder=encoder, random_state=0)
            estimator.fit(rows[["text"]][:1000], rows.label[:1000])
            decisions = [estimator.decide(other[["text"]][1000:]) for other in sets.values()]
            shares = [
                f"{np.mean(each.reason == 'unfamiliar'):.3f}, {np.mean(~each.rejected):.3f}"
                for each in decisions
            ]
            print_row(file, "yes" if encoder else "no", *shares)


PARTS = {
    "banking": accepted_errors,
    "left_out": left_out_classes,
    "business": business_tables,
    "off_topic": other_topics,
}


def main():
    warnings.simplefilter("ignore", DependenceWarning)
    folder = data_folder()
    for part in sys.argv[2:] or PARTS:
        PARTS[part](folder)
        print()


if __name__ == "__main__":
    main()
