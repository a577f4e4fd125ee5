"""What all pictures share: the optional import of Matplotlib, colours and fonts."""

from typing import Any

#: Okabe and Ito's colours, which stay apart for colour-blind readers, then three more.
PALETTE = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442"),
    *("#8c564b", "#6a51a3", "#999999"),
)
_EAST_ASIAN_FONTS = (
    *("Noto Sans CJK JP", "Noto Sans JP", "Hiragino Sans", "Yu Gothic", "Meiryo"),
    *("Microsoft YaHei", "Malgun Gothic", "IPAexGothic", "Arial Unicode MS"),
)


def require_matplotlib() -> Any:
    """Return the ``matplotlib`` module, or say how to get it."""
    try:
        import matplotlib
        import matplotlib.font_manager
    except ImportError:
        raise ImportError(
            "Drawing needs Matplotlib. Install it with: python -m pip install matplotlib"
        ) from None
    return matplotlib


def literal_text() -> dict[str, Any]:
    """Return the properties under which Matplotlib shows a user's text as it was typed."""
    matplotlib = require_matplotlib()
    installed = {font.name for font in matplotlib.font_manager.fontManager.ttflist}
    fallbacks = [name for name in _EAST_ASIAN_FONTS if name in installed]
    family = [*matplotlib.rcParams["font.family"], *fallbacks]
    return {"parse_math": False, "usetex": False, "fontfamily": family}
