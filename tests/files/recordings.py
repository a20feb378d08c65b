"""Waveform files, written by the libraries that users have."""

import io

import numpy as np
import obspy
from scipy.io import wavfile

BEGAN = "2024-01-31T12:00:00"


def tone(rate, seconds, since=0.0):
    time = since + np.arange(round(rate * seconds)) / rate
    return 0.2 + 0.4 * np.sin(2 * np.pi * time * (1 + time / 10))


def wav(samples, rate):
    file = io.BytesIO()
    wavfile.write(file, rate, samples)
    return file.getvalue()


def part(samples, rate, channel="BHZ", after=0.0, **more):
    header = {"sampling_rate": rate, "channel": channel, "station": "ST", **more}
    return obspy.Trace(
        np.float32(samples), header | {"starttime": obspy.UTCDateTime(BEGAN) + after}
    )


def seismic(kind, *parts, **options):
    file = io.BytesIO()
    obspy.Stream(list(parts)).write(file, format=kind, **options)
    return file.getvalue()
