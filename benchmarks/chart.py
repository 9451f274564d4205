"""Draws the README's chart from the file that ``training.py --json`` writes."""

import argparse
import io
import json
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from workloads import STANDARD_WORKLOADS

PEER_COLORS = {"JAX": "#c2410c", "PyTorch": "#64748b", "scikit-learn": "#cbd5e1"}


def compute_peer_speedup(times, peer):
    """Return the time of the fastest variant of ``peer`` divided by that of chainrule."""
    return min(time for name, time in times.items() if name.startswith(peer)) / times["chainrule"]


def draw_chart(results):
    """Return a bar chart of ``results``, which maps workload names to each library's time."""
    figure = Figure(figsize=(9.6, 3), layout="constrained")
    axes = figure.subplots()
    positions = np.arange(len(STANDARD_WORKLOADS))
    for index, (peer, color) in enumerate(PEER_COLORS.items()):
        speedups = np.array(
            [compute_peer_speedup(results[workload.name], peer) for workload in STANDARD_WORKLOADS]
        )
        bars = axes.bar(
            positions + 0.27 * (index - 1), speedups - 1, 0.25, 1, color=color, label=peer
        )
        labels = [f"{value:.1f}×" if value < 10 else f"{value:.0f}×" for value in speedups]
        axes.bar_label(bars, labels, fontsize=9, padding=2)
    tick_labels = [
        "-".join(map(str, workload.sizes)) + f"\nbatch {workload.batch_size}"
        for workload in STANDARD_WORKLOADS
    ]
    axes.set(yscale="log", ylim=(0.9, 200), xticks=positions, xticklabels=tick_labels)
    axes.set_yticks([1, 3, 10, 30, 100], ["1×", "3×", "10×", "30×", "100×"])
    axes.set_title("How many times faster chainrule trains than each peer at its best", loc="left")
    axes.axhline(1, color="black", linewidth=0.8)
    axes.minorticks_off()
    axes.tick_params(length=0, labelsize=9)
    axes.spines[:].set_visible(False)
    axes.legend(frameon=False, ncols=3)
    return figure


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("times", type=Path, nargs="?")
    parser.add_argument("image", type=Path, nargs="?")
    parser.add_argument("--quick", action="store_true", help="draw placeholder times in memory")
    options = parser.parse_args()
    if options.quick:
        times = {"chainrule": 1} | dict.fromkeys(PEER_COLORS, 2)
        image = io.BytesIO()
        draw_chart({workload.name: times for workload in STANDARD_WORKLOADS}).savefig(image)
        print(f"Drew {image.tell():,} bytes.")
    elif options.image:
        draw_chart(json.loads(options.times.read_text())).savefig(options.image, dpi=110)
    else:
        parser.error("times and image are required")


if __name__ == "__main__":
    main()
