"""`python -m speciate` is the `speciate` command."""

from speciate.cli import main

if __name__ == "__main__":
    main()
