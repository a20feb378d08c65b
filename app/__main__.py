"""`python -m demur.app` is the `demur` command."""

from demur.app.cli.main import main

if __name__ == "__main__":
    main()
