"""`python -m pimae`, which is also how torchrun starts it."""

from pimae.cli import main

if __name__ == "__main__":
    main(prog_name="pimae")
