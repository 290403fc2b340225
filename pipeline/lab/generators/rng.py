"""Seeded choices, and the few names that random objects share so that they meet often."""

import random
from collections.abc import Iterable
from typing import Any, TypeVar

from pipeline.lab.manifests import Json

T = TypeVar("T")

REGION = "topology.kubernetes.io/region"
BETA_ZONE = "failure-domain.beta.kubernetes.io/zone"
BETA_REGION = "failure-domain.beta.kubernetes.io/region"
ZONES = ("a", "b", "c")
NAMESPACES = {"red": {"team": "x", "stage": "live"}, "green": {"team": "x"}, "blue": {"team": "y"}}
NODES = tuple(f"n{number}" for number in range(14))
GPU = "example.com/gpu"
HUGE_PAGES = "hugepages-2Mi"


class Rng(random.Random):
    """A random number generator that also knows the minor version of Kubernetes that it generates for."""

    def __init__(self, seed: int | str, version: str) -> None:
        super().__init__(f"{version} {seed}")
        self.minor = int(version.split(".")[1])

    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def one(self, *choices: Any) -> Any:
        return self.choice(choices)

    def some(self, choices: Iterable[T], most: int, least: int = 1) -> list[T]:
        return self.sample(list(choices), self.randint(least, most))

    def maybe(self, probability: float, **fields: Any) -> Json:
        return fields if self.chance(probability) else {}

    def cpu(self, millicores: int) -> str:
        return self.choice((f"{millicores}m", str(millicores / 1000), f"{millicores}e-3", f"{millicores * 1000}u"))

    def memory(self, mebibytes: int) -> str:
        """Sometimes a byte, or less, over: amounts are round, so that requests often fill a node exactly."""
        size = mebibytes << 20
        exact = (
            f"{mebibytes}Mi",
            f"{mebibytes / 1024}Gi",
            f"{size >> 10}Ki",
            str(size),
            f"{size}e0",
            f"{size / 1000}k",
        )
        return self.choice(exact if self.chance(0.9) else (str(size + 1), f"{size}001m", f"{mebibytes}M"))
