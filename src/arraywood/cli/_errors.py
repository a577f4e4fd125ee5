"""What ends the command early: a fault in its input, or a closed pipe."""

import errno


class InputError(Exception):
    """Ends the command with its message and status 2."""


def print_result(text: str) -> None:
    """Print to standard output, and raise BrokenPipeError if nobody reads it any more."""
    try:
        print(text, flush=True)
    except OSError as error:
        # That is how Windows reports a closed pipe.
        if error.errno == errno.EINVAL:
            raise BrokenPipeError from None
        raise


def listed(names: list[str], most: int = 40) -> str:
    """Return names separated by commas, cut short if there are many."""
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)
