"""The `brisk` command."""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib.metadata import version

EXIT_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="brisk", description="Brisk, a Keras 3 backend with an engine in C."
    )
    parser.add_argument("--version", action="version", version=f"brisk {version('keras-brisk')}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    commands.add_parser("demo", help="train a small CNN on Fashion-MNIST, and report its speed")
    parser.parse_args(argv)

    os.environ["KERAS_BACKEND"] = "brisk"
    try:
        from keras_brisk.cli import demo

        demo.run()
    except KeyboardInterrupt:
        print("\nbrisk: interrupted", file=sys.stderr)
        return EXIT_INTERRUPTED
    except (OSError, RuntimeError, ValueError) as error:
        print(f"brisk: {error}", file=sys.stderr)
        return 1
    return 0
