"""The commands that manage a running service through its admin API.

Every command's module is imported for `demur --help`. So those modules import the client, the
schemas and the modules that print replies only inside the commands, which keeps httpx, pydantic and
NumPy from being loaded until they are needed.
"""
