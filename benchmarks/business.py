"""The default model on business tables, against CatBoost and, for text, TF-IDF.

After the data folder, give a PNG file to draw, or --no-text: CatBoost takes minutes on text.
"""

import sys
import time
import warnings

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier, CatBoostRegressor
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.protocol import data_folder, geometric_mean, print_row, text_columns
from benchmarks.tables import OFFSETS, risks
from demur import DependenceWarning, ICMClassifier, ICMRegressor
from demur.core.records import to_bytes

FREE_TEXT = ["remarks", "review"]
RATES = np.linspace(0, 0.4, 17)


def split(path, with_text=False):
    """Whether it is a regression, and a split of three to one. None if no column is left."""
    frame = pd.read_csv(path).drop(columns=[] if with_text else FREE_TEXT, errors="ignore")
    frame = frame.sample(frac=1, random_state=0)
    X, y, cut = frame.iloc[:, :-1], frame.iloc[:, -1].to_numpy(), len(frame) * 3 // 4
    if X.shape[1]:
        return frame.columns[-1] == "target", (X[:cut], y[:cut], X[cut:], y[cut:])
    return None


def fitted(estimator, X, y):
    """With the CPU seconds that it took."""
    start = time.process_time()
    return estimator.fit(X, y), time.process_time() - start


def roles(X):
    free = [name for name in X if name in FREE_TEXT]
    return free, [name for name in text_columns(X) if name not in free]


def filled(X):
    return X.fillna(dict.fromkeys(text_columns(X), "missing"))


def catboost(kind, X, y):
    free, categories = roles(X)
    columns = {"cat_features": categories, "text_features": free or None}
    return fitted(kind(**columns, verbose=0, allow_writing_files=False), filled(X), y)


def tf_idf(X, y):
    free, categories = roles(X)
    features = make_column_transformer(
        *((TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True), name) for name in free),
        (OneHotEncoder(handle_unknown="ignore"), categories),
        remainder=make_pipeline(SimpleImputer(), StandardScaler()),
    )
    return fitted(make_pipeline(features, LogisticRegression(C=10, max_iter=2000)), filled(X), y)


def risk_curve(model, X, y):
    shares = model.predict_proba(filled(X))
    return risks(model.classes_[shares.argmax(axis=1)] != y, shares.max(axis=1))


def classify(name, X, y, X_test, y_test):
    ours, seconds = fitted(ICMClassifier(random_state=0), X, y)
    decision = ours.decide(X_test)
    wrong, accepted = decision.label != y_test, ~decision.rejected
    area = risks(wrong, decision.probabilities.max(axis=1)).mean()
    own = np.add([wrong.mean(), wrong[accepted].mean(), area], OFFSETS)
    peers = {"CatBoost": catboost(CatBoostClassifier, X, y)}
    if roles(X)[0]:
        peers["TF-IDF"] = tf_idf(X, y)
    curves = {}
    for peer, (model, their_seconds) in peers.items():
        curves[peer] = curve = risk_curve(model, X_test, y_test)
        ratios = own / np.add([curve[-1], curve[accepted.sum() - 1], curve.mean()], OFFSETS)
        sizes = (seconds, seconds / their_seconds, len(to_bytes(ours.model_)) / 1e6)
        print_row(name, peer, ours.model_.quality.error, wrong.mean(), *ratios, *sizes)
    turned = [ours.calibrate(reject_rate=rate).evaluate(X_test, y_test) for rate in RATES]
    return [(one.reject_rate, one.accepted_error) for one in turned], curves["CatBoost"]


def draw(path, found):
    figure = Figure((2.6 * len(found), 2.9), dpi=110, layout="constrained")
    for axes, (name, (ours, theirs)) in zip(
        figure.subplots(1, len(found)), found.items(), strict=True
    ):
        kept = np.rint((1 - RATES) * len(theirs)).astype(int) - 1
        axes.plot(RATES, theirs[kept], color="#9aa3ad", label="CatBoost")
        axes.plot(*np.transpose(ours), color="#1f5fa8", label="demur")
        axes.set(title=name.replace("_", " "), xlabel="rows referred", ylim=(0, None))
        axes.spines[["top", "right"]].set_visible(False)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(PercentFormatter(1))
    figure.axes[0].set_ylabel("error among accepted rows")
    figure.axes[0].legend(frameon=False)
    figure.savefig(path)


def regress(name, X, y, X_test, y_test):
    ours, seconds = fitted(ICMRegressor(random_state=0), X, y)
    theirs, their_seconds = catboost(CatBoostRegressor, X, y)
    d = ours.decide(X_test)
    own, other = (
        np.mean((v - y_test) ** 2) ** 0.5 for v in (d.value, theirs.predict(filled(X_test)))
    )
    inside = (d.lower <= y_test) & (y_test <= d.upper)
    bottom, _, top = (inside[third].mean() for third in np.array_split(np.argsort(d.value), 3))
    sizes = (seconds, seconds / their_seconds, len(to_bytes(ours.model_)) / 1e6)
    print_row(name, own, own / other, inside.mean(), bottom, top, d.lower.min(), *sizes)
    return own / other


def main():
    warnings.simplefilter("ignore", DependenceWarning)
    paths, costs = sorted(data_folder().glob("business/*.csv")), ("CPU s", "ratio", "file MB")
    sets = {path.stem: found for path in paths if (found := split(path))}
    last = sys.argv[-1]
    for path in () if last == "--no-text" else paths:
        if roles((found := split(path, with_text=True))[1][0])[0]:
            sets[f"{path.stem}, with text"] = found
    for regression, (X, y, *_) in sets.values():  # compile first
        (ICMRegressor if regression else ICMClassifier)(n_members=4).fit(X[:300], y[:300])
    print_row("set", "peer", "promised", "error", "ratio", "accepted ratio", "AURC ratio", *costs)
    found = {
        name: classify(name, *rows) for name, (regression, rows) in sets.items() if not regression
    }
    if last.endswith(".png"):
        draw(last, found)
    print()
    print_row("set", "RMSE", "ratio", "cover", "bottom third", "top third", "lowest end", *costs)
    ratios = [regress(name, *rows) for name, (regression, rows) in sets.items() if regression]
    print_row("all", "", geometric_mean(ratios))


if __name__ == "__main__":
    main()
