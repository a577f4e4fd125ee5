"""Model files that hold only JSON and plain arrays. ``docs/model-format.md`` is the format."""

from arraywood._storage.models import load, save

__all__ = ["load", "save"]
