"""Nian et al.'s Table 1 and figures 12 and 13: colour-elm, its N and k1, and three baselines."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.common.sequences import (
    LabeledSequence,
    TrackerRun,
    compute_fps,
    print_table,
    run_tracker,
)
from benchmarks.papers import baselines
from benchmarks.papers.common import (
    COLOR_ELM_PACKAGE,
    FISH_DATASETS,
    compute_center_errors,
    create_figure_path,
    create_parser,
    format_auc_over_seeds,
    iter_labeled_sequences,
    run_variant,
)
from benchmarks.papers.strips import save_strips
from finwake.stages.core.boxes import compute_centers

PARTICLE_COUNTS, K1_VALUES = (20, 60, 100), (0.5, 0.7, 1.0)
# As in the paper, every N runs at the default k1, and the smallest and largest N at the other two.
SETTINGS = [
    (count, k1) for k1 in K1_VALUES for count in PARTICLE_COUNTS if k1 == 0.7 or count != 60
]
PLOTTED_TRACKERS = (
    "background subtraction",
    "mean shift",
    "particle filter N=100",
    "colour-elm N=100 k1=0.7",
)


def run_trackers(target: LabeledSequence, seed_count: int) -> Iterator[tuple[str, int, TrackerRun]]:
    yield "background subtraction", 0, run_tracker(baselines.BackgroundSubtraction(), target)
    yield "mean shift", 0, run_tracker(baselines.MeanShift(), target)
    for seed in range(seed_count):
        for count in PARTICLE_COUNTS:
            run = run_tracker(baselines.ParticleFilter(count, seed), target)
            yield f"particle filter N={count}", seed, run
        for count, k1 in SETTINGS:
            patches = {
                f"{COLOR_ELM_PACKAGE}.motion.PARTICLE_COUNT": count,
                f"{COLOR_ELM_PACKAGE}.likelihood.K1": k1,
            }
            run = run_variant("colour-elm", patches, seed, target)
            yield f"colour-elm N={count} k1={k1}", seed, run


def draw_examples(
    target: LabeledSequence, runs: dict[str, TrackerRun], output_directory: Path
) -> None:
    variant_runs = {name: run for name, run in runs.items() if "k1" in name and "N=60" not in name}
    save_strips(create_figure_path(output_directory, "figure-12.png"), target, variant_runs)
    figure = Figure((11, 4), layout="constrained")
    path_axes, time_axes = figure.subplots(1, 2)
    path_axes.plot(*compute_centers(target.ground_truth).T, "k", lw=3, label="ground truth")
    for name in PLOTTED_TRACKERS:
        boxes = runs[name].boxes
        path_axes.plot(*compute_centers(boxes).T, label=name)
        time_axes.barh(name, 1000 / compute_fps([runs[name]]))
    path_axes.set(title=f"(a) paths in {target.name}", xlabel="x, pixels", ylabel="y, pixels")
    path_axes.invert_yaxis()
    path_axes.legend(fontsize="small")
    time_axes.set(title="(b) time per frame", xlabel="CPU time, ms")
    figure.savefig(create_figure_path(output_directory, "figure-13.png"), dpi=80)


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--example", default="lifeclef-21/fish1", help="the target to draw")
    parser.add_argument("--datasets", nargs="+", default=FISH_DATASETS)
    arguments = parser.parse_args()
    datasets = arguments.datasets
    runs: dict[str, dict[str, dict[int, list[TrackerRun]]]] = {}  # by tracker, dataset and seed
    for dataset, target in iter_labeled_sequences(arguments.data, datasets):
        results = list(run_trackers(target, arguments.seeds))
        for name, seed, run in results:
            by_dataset = runs.setdefault(name, {key: defaultdict(list) for key in datasets})
            by_dataset[dataset][seed].append(run)
        if target.name == arguments.example:
            draw_examples(
                target, {name: run for name, seed, run in results if not seed}, arguments.out
            )

    rows: list[list[object]] = []
    for name, by_dataset in runs.items():
        rows.append([name])
        for by_seed in by_dataset.values():
            all_runs = [run for seed_runs in by_seed.values() for run in seed_runs]
            error = np.mean([compute_center_errors(run).mean() for run in all_runs])
            rows[-1] += [
                format_auc_over_seeds(by_seed),
                f"{error:.0f}",
                1000 / compute_fps(all_runs),
            ]
    columns = [
        f"{dataset} {metric}" for dataset in datasets for metric in ("AUC", "error px", "ms")
    ]
    print_table(["tracker", *columns], rows)


if __name__ == "__main__":
    main()
