"""``python -m gbnx`` is the ``gbnx`` command."""

from gbnx.cli import main

if __name__ == "__main__":
    main()
