"""Further names of Lingvo's `base_layer`."""

from zoo.core.graph.accumulators import Accumulator

__all__ = ['Accumulator']
