"""Draw synthetic parts: brushed metal flanges on a belt."""

from pathlib import Path

import cv2
import numpy as np

from anomalib_tiae.report.heat_map import write_png

DEFECTS = ("scratch", "stain", "chip", "missing_hole")
_SIZE, _RADIUS = 256, 96
_BELT = 45.0


def draw_part(seed: int, defect: str | None = None) -> np.ndarray:
    """An 8-bit grey picture. One seed gives the same part with and without its defect."""
    random = np.random.default_rng(seed)
    centre, turn = _SIZE / 2 + random.uniform(-6, 6, 2), random.uniform(-0.2, 0.2)

    def point(distance: float, angle: float) -> tuple[int, int]:
        return round(centre[0] + distance * np.cos(angle)), round(centre[1] + distance * np.sin(angle))

    metal = np.zeros((_SIZE, _SIZE), np.uint8)
    cv2.circle(metal, point(0, 0), _RADIUS, 255, -1, cv2.LINE_AA)
    cv2.circle(metal, point(0, 0), 30, 0, -1, cv2.LINE_AA)
    grain = cv2.GaussianBlur(random.normal(0, 28, (_SIZE, _SIZE)), (0, 0), sigmaX=6, sigmaY=0.6)
    surface = (random.uniform(160, 180) + grain).clip(0, 255).astype(np.uint8)
    noise, angle = random.normal(0, 2, (_SIZE, _SIZE)), random.uniform(0, 2 * np.pi)

    missing = random.integers(6) if defect == "missing_hole" else None
    for hole in set(range(6)) - {missing}:
        cv2.circle(metal, point(74, turn + hole * np.pi / 3), 9, 0, -1, cv2.LINE_AA)
    if defect == "scratch":
        cv2.line(surface, point(40, angle), point(60, angle + random.uniform(0.4, 0.8)), 70, 2, cv2.LINE_AA)
    elif defect == "stain":
        cv2.ellipse(surface, point(47, angle), (int(random.integers(7, 13)), 6), 57 * angle, 0, 360, 105, -1)
    elif defect == "chip":
        cv2.circle(metal, point(_RADIUS + 1, angle), int(random.integers(9, 14)), 0, -1, cv2.LINE_AA)
    return (_BELT + (surface - _BELT) * (metal / 255) + noise).clip(0, 255).astype(np.uint8)


def write_parts(folder: Path, good: int, bad: int, first_seed: int = 0) -> None:
    """Each file is named after what is wrong with it, so that a person can check the verdicts."""
    for number in range(good + bad):
        defect = DEFECTS[(number - good) % len(DEFECTS)] if number >= good else None
        write_png(folder / f"{number:03}_{defect or 'good'}.png", draw_part(first_seed + number, defect))
