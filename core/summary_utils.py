"""Lingvo's way for a layer to report a number."""

from zoo.core.graph.step_context import AddSummary as scalar

__all__ = ['scalar']
