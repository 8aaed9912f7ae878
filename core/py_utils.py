"""Helpers for writing layers: weights, shapes, paddings, loops and auxiliary losses."""

from zoo.core.graph.loops import WhileLoop
from zoo.core.graph.paddings import (
  ApplyPadding,
  LengthsFromPaddings,
  PaddingsFromLengths,
  SequencePaddings,
)
from zoo.core.graph.recompute import Recompute
from zoo.core.graph.shapes import (
  Assert,
  CheckNumerics,
  GetRank,
  GetShape,
  HasRank,
  HasShape,
  PadOrTrimTo,
  PadSequenceDimension,
  assert_between,
  assert_equal,
  assert_greater,
  assert_greater_equal,
  assert_less,
  assert_less_equal,
  assert_shape_match,
  with_dependencies,
)
from zoo.core.graph.step_context import (
  GetGlobalStep,
  GetOrCreateGlobalStepVar,
  GlobalStepContext,
)
from zoo.core.graph.structures import (
  Flatten,
  FPropDtype,
  IsCompatible,
  IsEagerMode,
  NameScopeDecorator,
  Pack,
  Transform,
  UpdateDtype,
  UpdateFpropDtype,
  VarGrad,
  use_tpu,
)
from zoo.core.graph.weights import (
  SKIP_LP_REGULARIZATION,
  DefaultParamInit,
  IsDefaultParamInit,
  WeightInit,
  WeightParams,
)
from zoo.core.nested_map import NestedMap
from zoo.core.nn.reports import AddAuxLoss, CollectOutputs
from zoo.core.system import lingvo_names

__all__ = [
  'SKIP_LP_REGULARIZATION',
  'AddAuxLoss',
  'ApplyPadding',
  'Assert',
  'CheckNumerics',
  'CollectOutputs',
  'DefaultParamInit',
  'FPropDtype',
  'Flatten',
  'GetGlobalStep',
  'GetOrCreateGlobalStepVar',
  'GetRank',
  'GetShape',
  'GlobalStepContext',
  'HasRank',
  'HasShape',
  'IsCompatible',
  'IsDefaultParamInit',
  'IsEagerMode',
  'LengthsFromPaddings',
  'NameScopeDecorator',
  'NestedMap',
  'Pack',
  'PadOrTrimTo',
  'PadSequenceDimension',
  'PaddingsFromLengths',
  'Recompute',
  'SequencePaddings',
  'Transform',
  'UpdateDtype',
  'UpdateFpropDtype',
  'VarGrad',
  'WeightInit',
  'WeightParams',
  'WhileLoop',
  'assert_between',
  'assert_equal',
  'assert_greater',
  'assert_greater_equal',
  'assert_less',
  'assert_less_equal',
  'assert_shape_match',
  'use_tpu',
  'with_dependencies',
]
__getattr__ = lingvo_names.Others(__name__)
