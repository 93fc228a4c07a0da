"""Ablation of the papers' methods: the AUC, and recoveries from occlusion, without each part."""

import math
from collections import Counter, defaultdict
from itertools import product
from typing import Any

import numpy as np

from benchmarks.common.sequences import MIN_CORRECT_IOU, TrackerRun, print_table
from benchmarks.common.trials import create_scene_sequences
from benchmarks.papers.common import (
    COLOR_ELM_PACKAGE,
    FISH_DATASETS,
    HOG_ELM_PACKAGE,
    create_parser,
    format_auc_over_seeds,
    iter_labeled_sequences,
    run_variant,
)
from finwake.simulators.scene.scenarios import create_occlusion_scene

FIRST_SCENE_SEED = 10  # the constants were tuned on lower seeds
VARIANTS: dict[str, dict[str, dict[str, Any]]] = {
    "colour-elm": {
        "complete": {},
        "constant velocity for the OP-ELM": {
            f"{COLOR_ELM_PACKAGE}.motion.MIN_SAMPLE_COUNT": math.inf
        },
        "last distance for the second ELM": {f"{COLOR_ELM_PACKAGE}.likelihood.RIDGE": 1e9},
        "no dipole classifier": {
            f"{COLOR_ELM_PACKAGE}.recognition.DipoleClassifier.compute_memberships": (
                lambda _, poses: np.ones((len(poses), 1))
            )
        },
        "equal proportions": {f"{COLOR_ELM_PACKAGE}.mixture.EM_ITERATION_COUNT": 0},
        "no enhancement": {"finwake.stages.workers.enhancement.TRACKERS_WITH_ENHANCEMENT": set()},
    },
    "hog-elm": {
        "complete": {},
        "no judge": {
            f"{HOG_ELM_PACKAGE}.tracker.{name}_THRESHOLD": -math.inf
            for name in ("VISIBLE", "UPDATE", "REACQUIRE")
        },
        "HOG alone, as published": {f"{HOG_ELM_PACKAGE}.color.COLOR_WEIGHT": 0},
    },
}


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--methods", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    parser.add_argument("--datasets", nargs="+", default=FISH_DATASETS)
    parser.add_argument("--scenes", type=int, default=10, help="the number of occlusion scenes")
    arguments = parser.parse_args()
    variants = [
        (method, *item) for method in arguments.methods for item in VARIANTS[method].items()
    ]
    runs: dict[tuple[str, ...], dict[int, list[TrackerRun]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for dataset, target in iter_labeled_sequences(arguments.data, arguments.datasets):
        for (method, name, patches), seed in product(variants, range(arguments.seeds)):
            runs[method, name, dataset][seed].append(run_variant(method, patches, seed, target))
    recovered: Counter[tuple[str, str]] = Counter()
    for scene_seed in range(FIRST_SCENE_SEED, FIRST_SCENE_SEED + arguments.scenes):
        target = create_scene_sequences(create_occlusion_scene(scene_seed, 1.0))[0]
        for method, name, patches in variants:
            run = run_variant(method, patches, 0, target)
            recovered[method, name] += bool(run.is_visible[-1] and run.ious[-1] >= MIN_CORRECT_IOU)
    rows = [
        [
            method,
            name,
            *(format_auc_over_seeds(runs[method, name, dataset]) for dataset in arguments.datasets),
            recovered[method, name],
        ]
        for method, name, _ in variants
    ]
    print_table(
        ["method", "variant", *arguments.datasets, f"recovered, of {arguments.scenes}"], rows
    )


if __name__ == "__main__":
    main()
