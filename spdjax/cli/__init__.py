"""The `spdjax` command. See docs/command-line.md."""

import importlib
import importlib.metadata
import os
import sys
import warnings
from collections.abc import Sequence

from spdjax.cli import cache, options, report


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, given the arguments after the program's name. Returns the exit status."""
    with warnings.catch_warnings():
        shown: set[str] = set()

        def show(message: Warning | str, *_: object, **__: object) -> None:
            if str(message) not in shown:
                shown.add(str(message))
                report.note(f"warning: {message}")

        warnings.showwarning = show
        warnings.simplefilter("always", UserWarning)
        try:
            _run(list(sys.argv[1:] if argv is None else argv))
            sys.stdout.flush()
        except KeyboardInterrupt:
            report.note("interrupted")
            return 130
        except BrokenPipeError:
            # The reader has left, as `head` does. Python would complain again as it exits.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 141
        except (ValueError, OSError, MemoryError) as error:
            report.note(f"error: {_describe(error)}")
            return 2 if isinstance(error, options.UsageError) else 1
    return 0


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    return str(error) or "Out of memory."


def _run(arguments: list[str]) -> None:
    name, *rest = arguments or ["--help"]
    if name == "help":
        name, rest = rest[0] if rest else "--help", ["--help"]
    if name in options.HELP:
        print(options.overview())
    elif name == "--version":
        print("spdjax", importlib.metadata.version("spdjax"))
    elif name not in options.COMMANDS:
        raise options.UsageError(
            f"{name!r} is not a command. Start with one of {', '.join(options.COMMANDS)}."
        )
    elif set(rest) & set(options.HELP):
        print(options.usage(name))
    else:
        flags = options.parse(name, rest)
        if flags.cache:
            cache.enable(flags.cache_dir)
        # Imported late: scikit-learn takes a second, and only some commands need it.
        importlib.import_module(f"spdjax.cli.{name}").run(flags)
