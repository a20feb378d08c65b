"""The requests and replies of the HTTP API, declared once, with a module for each domain.

The routes, the client, the commands and the console all use these models. The package imports
neither the server's libraries nor NumPy, so that the client stays light.
"""
