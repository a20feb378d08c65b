"""Event magnitudes, the rejection of noise, and the scan of records against ObsPy's STA/LTA."""

import time
from dataclasses import replace

import numpy as np
import obspy
import pandas as pd
from obspy.signal.trigger import recursive_sta_lta, trigger_onset

from benchmarks.protocol import data_folder, print_row
from demur import ICMRegressor
from demur.app.waveforms.records import stations_in
from demur.app.waveforms.scanning import Scanner
from demur.core.data.encoding import encode
from demur.core.datasets.dependence import SplitOptions
from demur.core.datasets.training_set import training_set
from demur.core.guard.fitting import guard_for_training_set
from demur.core.tasks import Regression

RATE, CHANNELS, NEAR = 50.0, ("Z", "N", "E"), 2.0


def train(data, beside):
    def rows(part):
        extras = {name: data[f"{name}_{part}"] for name in beside}
        return {"trace": data[f"X_{part}"]} | extras

    estimator = ICMRegressor(signal=True, channels=CHANNELS, random_state=0)
    model = estimator.fit(rows("train"), data["y_train"], groups=data["event_train"]).model_
    test = {"X": rows("test"), "y": data["y_test"], "groups": data["event_test"]}
    events, records = model.evaluate(**test, per_group=True), model.evaluate(**test)
    print_row(
        ", ".join(("Z, N, E", *beside)),
        *(model.per_group.quality.error, events.error, events.reject_rate),
        *(events.interval_coverage, events.reasons["unfamiliar"], records.reasons["unfamiliar"]),
    )
    return replace(
        model, predictor=replace(model.predictor, schema=replace(model.schema, sample_rate=RATE))
    )


def guard_by_channel(data, noise):
    """Print the shares of later records and of two kinds of noise that a guard finds unfamiliar."""
    print_row("channels", "held out", "later records", "background noise", "noise as loud")
    for name, chosen in {"Z": [0], "N": [1], "E": [2], "Z, N, E": [0, 1, 2]}.items():
        rng = np.random.default_rng(0)
        rows = training_set(
            data["X_train"][:, chosen],
            data["y_train"],
            task=Regression,
            signal=True,
            hints=SplitOptions(groups=data["event_train"]),
        )
        guard, held_out = guard_for_training_set(rows, rng)
        later = data["X_test"][:, chosen].astype(np.float64)
        spectra = np.fft.rfft(later)
        spectra[..., 1:] *= np.exp(2j * np.pi * rng.random(spectra[..., 1:].shape))
        tried = (later, noise[:, chosen], np.fft.irfft(spectra))
        shares = [guard.inspect(encode(rows.schema, X).cells).mean() for X in tried]
        print_row(name, held_out.mean(), *shares)
    print()


def tally(name, found, arrivals, seconds):
    hits = sum(any(abs(t - p) <= NEAR for t in own) for own, p in zip(found, arrivals, strict=True))
    print_row(name, hits, sum(map(len, found)) - hits, round(320 * len(found) / seconds))


def sta_lta(path, short, long, threshold):
    trace = obspy.read(path).select(component="Z").merge(fill_value="interpolate")[0]
    trace.detrend("demean").filter("bandpass", freqmin=2, freqmax=15)
    ratio = recursive_sta_lta(trace.data, int(short * RATE), int(long * RATE))
    return [
        trace.stats.starttime.timestamp + on / RATE
        for on, _ in trigger_onset(ratio, threshold, 1.5)
    ]


def scan(model, path):
    scanner, times = Scanner.of(model), []
    for station in stations_in([path], CHANNELS):
        for _, events in scanner.pieces(station):
            if events:
                model.decide(np.array([event.window for event in events]))
            times += [event.time.timestamp() for event in events]
    return times


def main():
    folder = data_folder()
    data = dict(np.load(folder / "channels/gujarat_network.npz"))
    print_row(
        "inputs", "RMSE promised", "found", "rejected", "cover", "events unfamiliar", "records"
    )
    model, _ = train(data, ()), train(data, ("station", "distance_km"))
    listed = pd.read_csv(folder / "seismic/records.csv")
    paths = [folder / "seismic/records" / name for name in listed.file]
    streams = map(obspy.read, paths)
    noise = [[one.select(component=c)[-1].data[-1024:] for c in CHANNELS] for one in streams]
    rejected = model.decide(np.array(noise)).rejected.mean()
    print(f"\nOf the records' last 20 s, {rejected:.0%} are rejected.\n")
    guard_by_channel(data, np.array(noise))
    arrivals = [obspy.UTCDateTime(text).timestamp for text in listed.p_arrival]
    finders = {"demur scan": lambda path: scan(model, path)} | {
        "STA/LTA {:g} s, {:g} s, on at {:g}".format(*own): lambda path, own=own: sta_lta(path, *own)
        for own in ((0.5, 10, 3), (0.5, 10, 8), (1, 10, 3), (1, 10, 4), (1, 10, 6))
    }
    print_row("finder", "arrivals found", "other triggers", "times real time")
    for name, find in finders.items():
        find(paths[0])
        start = time.perf_counter()
        found = [find(path) for path in paths]
        tally(name, found, arrivals, time.perf_counter() - start)


if __name__ == "__main__":
    main()
