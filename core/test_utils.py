"""The test kit, for pytest and absltest alike: checks of layers and models, and golden values."""

from zoo.core.system import lingvo_names
from zoo.core.testing.goldens import (
  CompareToGoldenSingleFloat,
  CompareToGoldenText,
  CompareToGoldenValues,
)
from zoo.core.testing.layers import CheckLayer, LayerCheckError
from zoo.core.testing.models import CheckModel

__all__ = [
  'CheckLayer',
  'CheckModel',
  'CompareToGoldenSingleFloat',
  'CompareToGoldenText',
  'CompareToGoldenValues',
  'LayerCheckError',
]
__getattr__ = lingvo_names.Others(__name__)
