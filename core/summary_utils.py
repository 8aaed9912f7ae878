"""How a layer shows numbers, histograms and pictures in TensorBoard."""

from zoo.core.nn.reports import AddSummary as scalar
from zoo.core.system import lingvo_names

__all__ = ['scalar']
__getattr__ = lingvo_names.Others(__name__)
