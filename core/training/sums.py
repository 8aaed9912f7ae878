"""Adding up metrics over steps."""

from collections.abc import Mapping

import numpy as np

# For each metric: [value * weight, weight].
MetricSums = dict[str, list[float]]


def Add(total: MetricSums, more: MetricSums) -> MetricSums:
  """Adds in float64, as lists that JSON keeps exactly."""
  return total | {
    name: np.add(total.get(name, 0), pair, dtype=float).tolist() for name, pair in more.items()
  }


def Means(sums: Mapping[str, list[float]]) -> dict[str, float]:
  return {name: total / weight if weight else 0.0 for name, (total, weight) in sums.items()}
