"""The papers' figures, in per cent AUROC, by set and protocol.

TIAE: Cheng, Zhu, Wang, Zhang and Li, IEEE Access 9 (2021), doi 10.1109/ACCESS.2021.3065838.
GLO: Chen, Yuan, Xie, Qu, Tao, Song and Ma, "Novelty Detection via Non-Adversarial Generative Network".
"""

_SETS = ("mnist", "fashion-mnist", "svhn", "cifar10", "cifar100")

# By (ratio, paced).
_TIAE = {
    (0.1, True): dict(zip(_SETS, (85.18, 86.77, 68.78, 71.18, 65.01), strict=True)),
    (0.2, True): dict(zip(_SETS, (79.41, 81.23, 67.98, 66.61, 62.55), strict=True)),
    (0.1, False): dict(zip(_SETS, (70.81, 74.56, 56.57, 60.24, 59.90), strict=True)),
}
_GLO = {"1": {"mnist": 98.5, "coil100": 100.0, "fashion-mnist": 99.5}, "2": {"mnist": 98.3, "cifar10": 75.0}}


def published_auroc(protocol: str, name: str, ratio: float, paced: bool) -> float | None:
    return (_TIAE.get((ratio, paced), {}) if protocol == "outliers" else _GLO[protocol]).get(name)
