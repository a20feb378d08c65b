"""The numerics: nothing here knows of HTTP, SQL or the command line."""
