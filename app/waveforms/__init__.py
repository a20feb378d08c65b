"""Read WAV, SAC and miniSEED files as rows of samples, and scan continuous records for events.

`trace` parses a file into its channels, and `window` cuts the model's window from them. `folder`
and `meta_file` do that for many files. `records` reads long recordings a piece at a time, and
`scanning` finds the events in those pieces.
"""
