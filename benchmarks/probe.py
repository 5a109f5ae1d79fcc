"""Whether the frozen vision encoder's features show a red light and a pedestrian, by depth and image size.

python benchmarks/probe.py DATASET [--samples N]

A linear probe learns to mark the front view's patches. An image's score is that of its highest patch, and
the metric is the area under the ROC curve on drives that the probe has not seen. Chance is 0.5.
"""

import argparse
import math
import random
import zlib
from pathlib import Path

import numpy as np
import torch
from scipy.stats import mannwhitneyu

from driveagent_ros.agent.adapter_config import AdapterConfig
from driveagent_ros.agent.backends.fast.image_tokens import Idefics
from driveagent_ros.agent.backends.weights import CPU_MODEL, load_weights
from driveagent_ros.core import pictures
from driveagent_ros.core.settings import PolicySettings
from driveagent_ros.learning.data.samples import Sample, Samples

# Each is told from the others, and from scenes with none: a red light is not just any light.
KINDS = {"red light": "red light", "green light": "green light", "pedestrian": "person"}
SIZES_PX = ((256, 128), (512, 256))
DEPTHS = (2, 4, 6)
PATCH_PX = 16
STEPS = 150


def choose(samples: Samples, count: int) -> list[Sample]:
    kinds, rng = samples.column("kind"), random.Random(0)
    chosen = []
    for wanted in (*KINDS.values(), "following"):
        indices = [index for index, kind in enumerate(kinds) if kind == wanted]
        chosen += rng.sample(indices, min(count // 4, len(indices)))
    return [samples[index] for index in chosen]


def patches_of(sample: Sample, label: str, size_px: tuple[int, int]) -> np.ndarray:
    grid = np.zeros((size_px[1] // PATCH_PX, size_px[0] // PATCH_PX), np.float32)
    for mark in sample.marks:
        if (mark.view, mark.label) == ("front", label):
            left, top, right, bottom = np.multiply(mark.box, grid.shape[::-1] * 2)
            grid[int(top) : math.ceil(bottom), int(left) : math.ceil(right)] = 1
    return grid.ravel()


def area_under_curve(features: torch.Tensor, wanted: torch.Tensor, is_test: torch.Tensor) -> float:
    features = (features - features.mean((0, 1))) / features.std((0, 1))
    probe = torch.nn.Linear(features.shape[-1], 1).to(features.device)
    optimiser = torch.optim.AdamW(probe.parameters(), 0.02, weight_decay=0.5)
    seen, marked = features[~is_test], wanted[~is_test]
    loss = torch.nn.BCEWithLogitsLoss(pos_weight=marked.mean().rsqrt())
    for _ in range(STEPS):
        optimiser.zero_grad()
        loss(probe(seen)[..., 0], marked).backward()
        optimiser.step()
    scores = probe(features[is_test])[..., 0].amax(1).detach().cpu()
    is_there = wanted[is_test].any(1).cpu()
    return mannwhitneyu(scores[is_there], scores[~is_there]).statistic / int(
        is_there.sum() * (~is_there).sum()
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--samples", type=int, default=800)
    args = parser.parse_args()
    torch.manual_seed(0)
    weights = load_weights(
        PolicySettings(model=CPU_MODEL), AdapterConfig(vision_layers=max(DEPTHS), text_layers=1)
    )
    family, model = Idefics(weights), weights.model
    chosen = choose(Samples([args.dataset]), args.samples)
    is_test = torch.tensor([zlib.crc32(sample.route.encode()) % 3 == 0 for sample in chosen]).to(model.device)
    print(f"{len(chosen)} pictures, of which {int(is_test.sum())} test the probe.")
    print(f"| Picture | Layers | {' | '.join(KINDS)} |\n|{'---|' * (len(KINDS) + 2)}")
    for size_px in SIZES_PX:
        fronts = np.stack([pictures.resize(pictures.decode(s.views["front"]), size_px) for s in chosen])
        states = []
        for batch in torch.from_numpy(fronts).split(16):
            [pixels] = family.vision_inputs(batch)["pixel_values"].to(model.dtype)
            with torch.no_grad():
                layers = model.model.vision_model(
                    pixel_values=pixels, output_hidden_states=True
                ).hidden_states
            states.append([layers[depth] for depth in DEPTHS])
        for depth, parts in zip(DEPTHS, zip(*states, strict=True), strict=True):
            features, areas = torch.cat(parts).float(), []
            for label in KINDS:
                wanted = torch.from_numpy(np.stack([patches_of(sample, label, size_px) for sample in chosen]))
                areas.append(f"{area_under_curve(features, wanted.to(model.device), is_test):.2f}")
            print(f"| {size_px[0]} x {size_px[1]} | {depth} | {' | '.join(areas)} |", flush=True)


if __name__ == "__main__":
    main()
