"""The course's figures. docs/figures.md lists them.

Most take a `title`, and the matplotlib axes to draw on as `ax`. With no `ax` they start a new
figure. They return the axes that they drew on, which you can go on changing. The examples
take `import papergpu as pg`, `import numpy as np` and `from papergpu import draw` as given.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = [
    "bars", "bricks", "curves", "exchange", "explore", "explore_exchange", "image", "includes",
    "memory", "rect", "route_map", "row", "save", "show", "spectrum", "stack", "timeline",
    "traffic", "wiring",
]  # fmt: skip

if TYPE_CHECKING:
    from .charts import bars, curves, image, includes, spectrum
    from .copies import rect, route_map
    from .exchanges import exchange, explore_exchange
    from .layouts import bricks, traffic
    from .links import wiring
    from .output import save, show
    from .sliders import explore
    from .style import row
    from .timelines import stack, timeline
    from .usage import memory
else:
    # The same imports, made on first use: matplotlib loads slowly, and checkers need not draw.
    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"draw has no {name!r}. It has {', '.join(__all__)}.")
        files = "charts copies exchanges layouts links output sliders style timelines usage"
        modules = (import_module(f".{file}", __name__) for file in files.split())
        return next(getattr(module, name) for module in modules if hasattr(module, name))

    def __dir__():
        return __all__
