"""Lingvo's `summary_utils`: how a layer reports a number."""

from zoo.core.nn.reports import AddSummary as scalar
from zoo.core.system import lingvo_names

__all__ = ['scalar']
__getattr__ = lingvo_names.Others(__name__)
