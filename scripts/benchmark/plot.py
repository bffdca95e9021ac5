"""Send latency and bandwidth by size, beside the peers."""

import importlib
import pathlib
import sys
from typing import Any

from .programs import BenchError, Quantity
from .rows import KIB, MIB, PATHS, Medians, bandwidths, latencies

SIZES = {8: "8 B", 128: "128 B", 4 * KIB: "4 KiB", 64 * KIB: "64 KiB", MIB: "1 MiB"}
PANELS = [(latencies, "latency (µs)"), (bandwidths, "bandwidth (MB/s)")]


def pyplot() -> Any:
    """Imported on demand, because nothing else needs it."""
    try:
        return importlib.import_module("matplotlib.pyplot")
    except ImportError as error:
        raise BenchError(f"the plot needs matplotlib, which {sys.executable} lacks") from error


def quantities() -> list[Quantity]:
    return [quantity for adapter in PATHS for size in SIZES for series, _ in PANELS
            for quantity in series(adapter, size).values()]


def draw(medians: Medians, file: pathlib.Path) -> None:
    pyplot().rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "udapl", "font.size": 9})
    figure, grid = pyplot().subplots(len(PANELS), len(PATHS), figsize=(8, 5.5), sharex=True, layout="tight")
    for panels, (series, label) in zip(grid, PANELS):
        for axes, (adapter, path) in zip(panels, PATHS.items()):
            for name in series(adapter, MIB):
                values = [medians[series(adapter, size)[name]] for size in SIZES]
                axes.loglog(list(SIZES), values, marker="o", markersize=3, label=name)
            axes.set_title(f"{path}: send {label}")
            axes.set_xticks(list(SIZES), SIZES.values())
            axes.yaxis.set_major_formatter("{x:g}")
            axes.minorticks_off()
            axes.grid(alpha=0.3)
    grid[0][0].legend()
    figure.savefig(file, metadata={"Date": None})
