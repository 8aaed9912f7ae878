"""The methods that Lingvo would call in a subclass, and that nothing calls here."""

import inspect
import types
from collections.abc import Iterator

from zoo.core import errors

# By class: what to do instead, and the methods that it replaces.
_UNCALLED: dict[str, dict[str, str]] = {
  'BaseLayer': {
    'Override PostTrainingStepUpdate': 'PostEmaUpdate',
    'Override AddGlobalVN': '_InternalGetTheta _TransformVarsInternal _UndoTransformVarsInternal',
    'Override _child_variable_scope_override': '_CreateChildContext _SelfVariableScope',
    'Move it to __init__': """
      _AutoAddChild _CheckName _GetSelfVariablesDict _VerifyChildren _VerifyVarsAndTheta""",
  },
  'BatchNormLayer': {
    'Override FProp': """
      ComputeAndUpdateMoments _ComputeBN _GetBetaGamma _GetDefaultPaddings _GetWeightShape
      _MaybeExpandPaddings"""
  },
  'Conv2DLayer': {
    'Override FProp': """
      _ApplyCausalPadding _ApplyConv _Compute _ComputeConvLast _EvaluateConvKernel _GetWeights"""
  },
  'DropoutLayer': {'Override FProp': '_Dropout'},
  'FeedForwardNet': {'Override FProp': 'FPropAllLayers'},
  'LayerNorm': {'Override FProp': '_GetScaleAndBias'},
  'PoolingLayer': {'Override OutShape': 'OutputShape'},
  'PositionalEmbeddingLayer': {'Override FPropWithPosition': '_PosEmbeddingsFromPositions'},
  'RotaryPositionalEmbeddingLayer': {'Override FProp': '_PosEmbeddingsFromPositions'},
  'ProjectionLayer': {
    'Override FProp': """
      _ApplyActivationFunction _ApplyProjectionKernel _GetBlockDiagonalInitScale
      _GetBlockedMatMulInputOutputMultipliers _GetBlockedWeightMatrix _GetWeights"""
  },
  'SimpleEmbeddingLayer': {'Override EmbLookup': '_FlatFProp _FpropImpl _GetWeightShape'},
  'SoftmaxLayer': {
    'Override _RawLogits': """
      DenseWeights _GetInputs _LogitsUsingConcatenatedWeights
      _LogitsUsingConcatenatedWeightsHelper""",
    'Override XentLossFromLogits': '_FProp2D _XentLossByChunk',
  },
  'StackingOverTime': {'Override FProp': '_ApplyStack'},
  'MultiHeadedAttention': {
    'Override AttenLogits(theta, query, key), whose tensors are [B, N, T, H]': """
      _AttenLogits _AttenLogitsOneStep _CapLogits _MaybeScaleQuery""",
    'Override AttenLogits or AttenProbs, which serve training and decoding alike': """
      ShapedAttention _AttenContext _AttenContextOneStep _DotAtten _DotAttenOneStep
      _GetStridedIdentity _SoftmaxZeroOrderTerm""",
    'Set proj_tpl or rope_tpl': """
      _GetKVProjOneStep _GetQKProjOneStep _GetQKVProjOneStep _HeadsProj _PostProj _RoPE""",
  },
  'LocalSelfAttention': {
    'Override zero_state and StreamStep': """
      IsInferenceStepStatic _StreamAttenLogits _StreamStepDimensions _StreamStepDynamicLength
      _StreamStepStaticComputeKeyValue _StreamStepStaticComputeKeyValue3d
      _StreamStepStaticComputeKeyValueClassic _StreamStepStaticComputeKeyValueMinimal
      _StreamStepStaticLength _zero_state_dynamic_length _zero_state_static_length_inputs
      _zero_state_static_length_key_value"""
  },
  'ChunkwiseSelfAttention': {'Override StreamStep': '_StreamStepStateless'},
  'TransformerAttentionLayer': {
    'Set atten_tpl': '_InitAttention _InitAttentionParams',
    'Override ExtendStep': 'StreamStepAddSkipConnection _FinishExtendStep',
  },
  'TransformerLayer': {'Override FProp': '_GetSourceBatchSize _GetSourceLength'},
  'StackedTransformerLayers': {'Remove it': 'GetSplitForLayer _GetDeviceOfLayer'},
  'ConformerLayer': {
    'Override FProp': """
      _AddAttenProbsHistogramSummary _AddAttenProbsImageSummary _AddAttentionSummaries _FProp _LConv
      _MaybeFFLayerAdapter _MoeOrFFLayer _SelfAtten""",
    'Change the params that CommonParams returns': """
      ConfigFFLayer ConfigMoEParams SetFPropDtype _ConfigSelfAttenContext""",
  },
  'LConvLayer': {'Override FProp': '_ApplyActivation _GLU _Normalize _NormalizeStep'},
  'Conv2DLayerWithPadding': {
    'Override FProp': """
      _ApplyConv _EvaluateConvKernel _GetWeight _MaybeCausalPadding _RescaleBoundary
      _get_aligned_time_size _get_time_size"""
  },
  'GroupNormLayer': {
    'Override FProp': '_ApplyGammaBeta _Normalize _StreamMoments _StreamWindowedMoments'
  },
  'SpectrumAugmenter': {
    'Override FProp': """
      EinsumBBmBm EinsumBmtBmBt EinsumBxyBxBxy EinsumBxycBxBxyc EinsumBxycByBxyc EinsumBxycBzxBzyc
      EinsumBxycBzyBxzc UnstackFeatures _AugmentationNetwork _BlockMask _ConstructWarpMatrix
      _FrequencyMask _FrequencyNoise _FrequencyWarp _GetMask _GetWarpMatrix _TimeMask _TimeWarp"""
  },
  'MelAsrFrontend': {
    'Override FProp': """
      _ApplyPreemphasis _FPropChunk _FPropDefault _GetMelPadding _MelSpectrogram _PadAndReshapeSpec
      _ReshapeToMono2D _StackSignal"""
  },
  'Base': {  # Of the optimizers.
    'Override _SlotValues and _Update': """
      AddSummary ApplyPostTrainingLoop ComputeGradients GetOptimizer VarReuseForSlotVars"""
  },
  'BaseSchedule': {'Override Value': 'GetStep'},
  'Learner': {
    'Override ApplyGradients': """
      AdjustGradients Apply ApplyPostTrainingLoop ScaleGradients _AddEvalMetric
      _GetGlobalGradScale""",
    "Change the task's ComputeLoss, or set loss_name": """
      ComputeLosses _ComputeLossesAndGradients _CustomComputeGradientsFn""",
  },
  'BaseTask': {
    'Override AdjustGradients, or set train.learner': """
      BProp _BPropForVariables _BPropGenTrainOps _ComputeGradientMask _GetMaskUpdateOp
      _SetLearnerFromLegacyParams""",
    'Override PostTrainingStepUpdate': """
      ApplyExponentialMovingAverage CreateExponentialMovingAverage PostTrainingLoop _ApplyEMA""",
    'Report values from ComputeLoss, or with summary_utils.scalar': """
      AddEvalMetric AddPerExampleTensor FilterPerExampleTensors ProcessFPropResults
      _FPropResult""",
    'Override FProp': """
      FPropDefaultTheta GetInputBatch _FPropSplitInputBatch _FPropTpu _UpdateVnConfig""",
    'Override DecodeFinalize': 'EmailDecodeSummary',
    'Override Inference': 'Export InferenceEager',
  },
  'BaseInputGenerator': {
    'Move it to __init__': 'Initialize',
    'Override BatchSchema': 'GetPerBatchSize SplitInputBatch',
    'Override _InputBatch': '_BuildDataSourceWithMetadata',
    'Set train.bprop_variable_filter': 'GetBpropVariableFilters GetInputSourceOneHot',
    'Remove it, as it serves TPUs': """
      CreateCpuPassthroughEnqueueOps CreateTpuEmbeddingEnqueueOps CreateTpuEnqueueOps
      DefineInfeedParams GetCpuPassthroughKeys PreprocessTpuEmbeddingInputBatch
      _GetTpuEmbeddingEnqueueData""",
  },
  'DataSource': {'Move it to __init__': 'Initialize _InitIterator'},
  'BaseTokenizer': {
    'Move it to __init__': 'Initialize _CheckParams',
    'Override _StringsToIdsImpl': '_StringsToIdsWithOffsetsImpl _StringsToIdsWithSegmentsImpl',
  },
  'BaseBeamSearchDecoder': {
    'Override the three callbacks': """
      StochasticBeamSearchDecodeBiased _WrapInitBeamSearchStateCallback
      _WrapPostBeamSearchStepCallback _WrapPreBeamSearchStepCallback"""
  },
  'BeamSearchHelper': {'Override BeamSearchDecode': '_BeamSearchStep'},
  'GreedySearchHelper': {'Override GreedySearchDecode': '_GreedySearchStep'},
  'QuantizableLayer': {'Remove it': 'AddFunction _GetQDomain _ValidateArgName _ValidateWeight'},
}
_INSTEAD = {
  kind: {method: advice for advice, methods in rows.items() for method in methods.split()}
  for kind, rows in _UNCALLED.items()
}


def RefuseUncalled(cls: type) -> None:
  """Refuses a user's class that defines such a method, unless its own code calls it."""
  theirs = [each for each in cls.__mro__[:-1] if not each.__module__.startswith(('zoo.', 'abc'))]
  if not theirs:
    return
  kinds = [each.__name__ for each in cls.__mro__ if each not in theirs]
  for owner in theirs:
    for name, method in vars(owner).items():
      advice = next((_INSTEAD[x][name] for x in kinds if name in _INSTEAD.get(x, ())), None)
      if advice and not _IsCalledBy(theirs, name):
        raise _Refusal(owner, f'{name}, which Lingvo calls and paramzoo would not', advice)
      if name == 'AttenProbs' and 'MultiHeadedAttention' in kinds and _Needs(method) > 3:
        raise _Refusal(owner, "AttenProbs with Lingvo's arguments", 'Take (theta, logits)')


def _Refusal(owner: type, what: str, advice: str) -> errors.NotSupportedError:
  return errors.NotSupportedError(
    f'{owner.__name__} defines {what}. {advice}. See {errors.PORTING_PAGE}.'
  )


def _Needs(method: types.FunctionType) -> int:
  """How many arguments a call must give, with `self`."""
  parameters = inspect.signature(method).parameters.values()
  return sum(x.default is x.empty and x.kind is x.POSITIONAL_OR_KEYWORD for x in parameters)


def _IsCalledBy(classes: list[type], name: str) -> bool:
  others = [x for cls in classes for key, x in vars(cls).items() if key != name]
  functions = [inspect.unwrap(getattr(x, '__func__', x)) for x in others if callable(x)]
  return any(name in _Names(each.__code__) for each in functions if inspect.isfunction(each))


def _Names(code: types.CodeType) -> Iterator[str]:
  yield from code.co_names
  for inner in code.co_consts:
    if isinstance(inner, types.CodeType):
      yield from _Names(inner)
