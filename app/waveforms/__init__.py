"""Waveform files as rows of samples."""
