"""Yu et al.'s Table I and success plots (figures 8 to 11): hog-elm and OpenCV's trackers."""

from collections import defaultdict

import numpy as np
from matplotlib.figure import Figure

from benchmarks.common.baselines import create_benchmark_tracker
from benchmarks.common.sequences import (
    IOU_THRESHOLDS,
    TrackerRun,
    compute_fps,
    print_table,
    run_tracker,
)
from benchmarks.papers.common import (
    create_figure_path,
    create_parser,
    format_auc_over_seeds,
    iter_labeled_sequences,
)


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--baselines", nargs="*", default=["csrt", "kcf", "mil"])
    arguments = parser.parse_args()
    seed_counts = {"hog-elm": arguments.seeds} | dict.fromkeys(arguments.baselines, 1)
    lines = (arguments.data / "otb" / "attributes.txt").read_text().splitlines()
    tags = {name: ["all", *rest] for name, *rest in map(str.split, lines)}

    runs: dict[str, dict[str, dict[int, list[TrackerRun]]]] = {}  # by attribute, tracker and seed
    for _, target in iter_labeled_sequences(arguments.data, ["otb"]):
        for name, count in seed_counts.items():
            for seed in range(count):
                run = run_tracker(create_benchmark_tracker(name, arguments.data, seed), target)
                for tag in tags[target.name.partition("/")[0]]:
                    by_name = runs.setdefault(tag, {key: defaultdict(list) for key in seed_counts})
                    by_name[name][seed].append(run)

    sorted_tags = sorted(runs, key=lambda tag: (tag != "all", tag))
    figure = Figure((13, 9), layout="constrained")
    rows: list[list[object]] = []
    for plot_index, tag in enumerate(sorted_tags, 1):
        count = len(runs[tag]["hog-elm"][0])
        rows.append([tag, count, *map(format_auc_over_seeds, runs[tag].values())])
        axes = figure.add_subplot(
            3, 4, plot_index, title=f"{tag} ({count})", ylim=(0, 1), xlim=(0, 1)
        )
        for name, by_seed in runs[tag].items():
            curve = np.mean(
                [run.success_curve for seed_runs in by_seed.values() for run in seed_runs], axis=0
            )
            axes.plot(IOU_THRESHOLDS, curve, label=f"{name} {100 * curve.mean():.1f}")
        axes.legend(fontsize="small")
    figure.supxlabel("IoU threshold")
    figure.supylabel("success rate")
    speeds = [round(compute_fps(by_seed[0])) for by_seed in runs["all"].values()]
    print_table(["attribute", "sequences", *seed_counts], [*rows, ["FPS", "", *speeds]])
    figure.savefig(create_figure_path(arguments.out, "success-plots.png"), dpi=80)


if __name__ == "__main__":
    main()
