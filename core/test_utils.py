"""The test kit, for pytest and absltest alike: a face for the modules of `testing/`."""

from zoo.core.testing.case import TestCase, main
from zoo.core.testing.goldens import (
  CompareToGoldenSingleFloat,
  CompareToGoldenText,
  CompareToGoldenValues,
)
from zoo.core.testing.models import CheckModel
from zoo.core.testing.properties import CheckLayer, LayerCheckError

__all__ = [
  'CheckLayer',
  'CheckModel',
  'CompareToGoldenSingleFloat',
  'CompareToGoldenText',
  'CompareToGoldenValues',
  'LayerCheckError',
  'TestCase',
  'main',
]
