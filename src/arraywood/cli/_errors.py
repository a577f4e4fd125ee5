"""Faults in what the user gave the command."""


class InputError(Exception):
    """Ends the command with its message and status 2."""


def listed(names: list[str], most: int = 40) -> str:
    """Return names separated by commas, cut short if there are many."""
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)
