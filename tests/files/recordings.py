"""Waveform files, written by the libraries that users have."""

import io
from itertools import product
from pathlib import Path

import numpy as np
import obspy
from scipy.io import wavfile

BEGAN = "2024-01-31T12:00:00"


def tone(rate, seconds, since=0.0):
    """Return a rising tone from the moment `since` on. Each moment of it looks different."""
    time = since + np.arange(round(rate * seconds)) / rate
    return 0.2 + 0.4 * np.sin(2 * np.pi * time * (1 + time / 10))


def wav(samples, rate):
    """Return samples as a WAV file, in the bit depth of their dtype."""
    file = io.BytesIO()
    wavfile.write(file, rate, samples)
    return file.getvalue()


def part(samples, rate, channel="BHZ", after=0.0, **more):
    """Return an ObsPy trace that starts `after` seconds later than `BEGAN`."""
    header = {"sampling_rate": rate, "channel": channel, "station": "ST", **more}
    return obspy.Trace(
        np.float32(samples), header | {"starttime": obspy.UTCDateTime(BEGAN) + after}
    )


def seismic(kind, *parts, **options):
    """Return ObsPy traces as a file of that kind, "SAC" or "MSEED"."""
    file = io.BytesIO()
    obspy.Stream(list(parts)).write(file, format=kind, **options)
    return file.getvalue()


def event_traces(rng, label, seconds, onset, rate=20):
    """Return three channels of noise, with a fading tone from `onset` whose pitch is the label."""
    since = np.arange(seconds * rate) / rate - onset
    tone = np.sin(2 * np.pi * {"quake": 3, "blast": 6}[label] * since + rng.uniform(0, 6, (3, 1)))
    fading = np.exp(-np.maximum(since, 0) / 6) * (since >= 0) * rng.uniform(10, 30)
    return rng.normal(size=tone.shape) + tone * fading * [[1], [0.5], [0.7]]


def components(traces, station="ST", after=0.0, channels="ZNE"):
    """Return [channels, samples] at 20 Hz as the ObsPy traces of one station."""
    return [
        part(trace, 20, f"BH{code}", after, station=station)
        for trace, code in zip(traces, channels, strict=False)
    ]


def write_network(events=30):
    """Write the folder `network` and its meta file `picks.csv`. Two stations record each event."""
    rng = np.random.default_rng(0)
    lines = ["file,event,station,start,label"]
    Path("network").mkdir()
    for event, station in product(range(events), ("AAA", "BBB")):
        label = "blast" if event % 2 else "quake"
        name = f"{event}.{station}.mseed"
        parts = components(event_traces(rng, label, 30, 5), station, after=600 * event)
        Path("network", name).write_bytes(seismic("MSEED", *parts))
        lines.append(f"{name},e{event},{station},{parts[0].stats.starttime + 3},{label}")
    Path("picks.csv").write_text("\n".join(lines))


def write_day(
    path="day.mseed", onsets=((100, "quake"), (400, "blast"), (700, "quake")), seconds=900
):
    """Write a continuous record with events at those seconds, and a gap from 500 to 560 s."""
    rng = np.random.default_rng(1)
    traces = rng.normal(size=(3, 20 * seconds))
    for onset, label in onsets:
        traces[:, 20 * onset :][:, :1200] = event_traces(rng, label, 60, 0)
    parts = components(traces[:, :10_000], "AAA") + components(traces[:, 11_200:], "AAA", 560)
    Path(path).write_bytes(seismic("MSEED", *parts))
