"""Lingvo's `summary_utils`: how a layer reports a number."""

from zoo.core.nn.reports import AddSummary as scalar

__all__ = ['scalar']
