"""``python -m arraywood``."""

from arraywood.cli import main

raise SystemExit(main())
