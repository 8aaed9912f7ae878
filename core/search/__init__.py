"""Search over the outputs of any model that can be asked for its next token."""

from zoo.core.search.beam import BeamSearch
from zoo.core.search.loop import FixedShapes, Shrinking
from zoo.core.search.problem import Hypotheses, Problem, Search
from zoo.core.search.rules import Rules
from zoo.core.search.sampling import Sampling

__all__ = [
  'BeamSearch',
  'FixedShapes',
  'Hypotheses',
  'Problem',
  'Rules',
  'Sampling',
  'Search',
  'Shrinking',
]
