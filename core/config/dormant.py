"""The one table of Lingvo's params that our classes do not define.

Such a param reads as its default, and joins a tree only when it is given another value. So it
costs the classes nothing, and a subclass may still define its name.
"""

from collections.abc import Iterator, Mapping
from typing import TypeAlias

import attrs

from zoo.core import errors
from zoo.core.config import tree

_Value: TypeAlias = bool | float | str | list[int] | dict[str, str] | None
_DESCRIPTION = "A param of Lingvo's."


@attrs.frozen
class _Any:
  """A param that takes any value: its class honours it, or it only picks an implementation."""

  default: _Value


@attrs.frozen
class Group:
  """A param that holds further ones."""

  params: Mapping[str, '_Value | _Any']

  def Entries(self) -> dict[str, tree.Entry]:
    return {name: _Entry(row) for name, row in self.params.items()}


def _Off(names: str, value: _Value) -> dict[str, _Value]:
  """Params that must keep this value, since their features are left out."""
  return dict.fromkeys(names.split(), value)


def _Free(names: str, default: _Value) -> dict[str, _Any]:
  """Params with this default that take any value."""
  return dict.fromkeys(names.split(), _Any(default))


_NOISE = Group(
  {
    **_Free('scale seed deterministic', None),
    **_Off('per_step_vn use_uniform_noise', False),
    'global_vn': _Any(False),
    'start_step': _Any(0),
    'weight_norm_stop_grad': _Any(True),
    'weight_norm_type': None,
  }
)
_QUANTIZATION = Group(
  _Off('default weight logits softmax fullyconnected atten_context c_state m_state', None)
)
_PRUNING = {'apply_pruning': False, 'pruning_hparams_dict': None}
_MEMORY = {'memory_augmentation': False, 'memory': None}
_BLOCKS = _Off('use_block_diagonal_matmul_pl num_blocks_pl', [])
_LEARNING: dict[str, _Value | _Any] = {
  'colocate_gradients_with_ops': _Any(True),
  'gate_gradients': _Any(False),
  'grad_aggregation_method': _Any(1),
  'grad_norm_tracker': _Any(None),
  'learner_use_variable_scope': True,
  'scale_gradients': True,
}

# By class, each param's default. A bare value means that the feature is off, and must stay so.
_BY_CLASS: dict[str, Mapping[str, _Value | _Any | Group]] = {
  'BaseLayer': {
    'vn': _NOISE,
    'qdomain': _QUANTIZATION,
    'add_name_to_theta': False,
    'child_variable_scope_override': {},
    'device_mesh': None,
    # These only take effect on a mesh, in a TF1 function or in Lingvo's servers.
    **_Free('weight_split_dims_mapping activation_split_dims_mapping', None),
    **_Free('allow_implicit_capture inference_driver_name', None),
  },
  'BatchNormLayer': {
    'add_stats_to_moving_average_variables': None,
    'enable_cross_replica_sum_on_tpu': _Any(True),
    'use_fused_batch_norm_for_eval': _Any(False),
    **_Off('freeze_bn_stats use_moving_avg_in_training', False),
  },
  'Conv2DLayer': {
    'bn_fold_weights': _Any(None),
    'disable_activation_quantization': _Any(False),
    **_Off('conv_last weight_norm', False),
  },
  'EmbeddingLayer': {'on_ps': _Any(True)},
  'FeedForwardNet': {
    **_Free('weight_split_dims_mapping_list activation_split_dims_mapping_list', None),
    **_MEMORY,
    **_BLOCKS,
    'bn_fold_weights': _Any(None),
    'skip_connections': None,
    'weight_norm': False,
  },
  'LayerNorm': {
    'trainable_scale_and_bias': True,
    'use_defun': _Any(True),
    **_Free('use_batch_norm_backend use_fused_layernorm', False),
  },
  'PositionalEmbeddingLayer': {'frequency_scaling': False},
  'RotaryPositionalEmbeddingLayer': {
    **_Off('frequency_scaling trainable_scaling', False),
    'trainable_scaling_init': _Any(1.0),
  },
  'ProjectionLayer': {
    **_Off('affine_last enable_vn use_bd_mix use_block_diagonal_matmul', False),
    **_Off('use_blocked_matmul weight_norm', False),
    **_Free('bn_fold_weights xla_num_partitions', None),
    **_PRUNING,
    'bd_num_blocks': 1,
    'block_dim': _Any(1024),
    'use_einsum': _Any(True),
    'w_dtype': None,
  },
  'SimpleEmbeddingLayer': {
    **_PRUNING,
    'fprop_mode': _Any(None),
    'use_3d_weight_tensor': False,
    'use_matmul': _Any(False),
  },
  'SoftmaxLayer': {**_PRUNING, 'chunk_size': _Any(0), 'num_sampled': 0},
  'StackingOverTime': {
    **_Off('pad_with_left_frame pad_with_right_frame', False),
    'padding_reduce_option': 'reduce_min',
  },
  'MultiHeadedAttention': {
    **_Off('atten_extra_logit memory_tpl query_first_n', None),
    **_Off('attn_add_memory enable_qk_proj_in_onestep enable_qkv_proj_in_onestep', False),
    **_Off('enable_shaped_attention use_mqa use_scale_invariant_atten', False),
    **_Off('enable_ctx_post_proj enable_value_proj', True),
    **_Off('num_post_proj query_stride', 1),
    'attention_head_prob_index': -1,
    'enable_scaling_code_motion': _Any(False),
    'proj_init': 'default',
  },
  'MultiHeadedAttentionXL': {'pos_atten_logits_tpl': None},
  'LocalSelfAttention': {
    **_Free('block_size inference_step_max_length', None),
    **_Free('force_consistent_probs_shape minimize_state_size use_3d_recurrent_state', False),
  },
  'MultiHeadedProjectionLayer': _Off(
    'enable_vn input_proj_bias_rank_3 make_output_proj_no_op', False
  ),
  'TransformerAttentionLayer': {
    **_MEMORY,
    'mask_ngram_order': 0,
    'mask_type': 'future',
    'residual_droppath_prob': 0.0,
    'residual_function': None,
  },
  'TransformerFeedForwardLayer': {
    **_MEMORY,
    **_BLOCKS,
    'num_tasks': 0,
    'output_dim': _Any(0),
    'residual_droppath_prob': 0.0,
  },
  'TransformerLayer': {
    **_Free('compute_flops is_decoder', False),
    'aux_atten_input_dim': None,
    'num_aux_atten_post_proj': 1,
    'output_dim': _Any(0),
  },
  'TransformerWithContextLayer': {'output_dim': _Any(0)},
  'StackedTransformerLayers': {
    **_Off('funnel_pool_begin_intacts funnel_pool_strides min_group_size splits', None),
    'add_unnormalized_input': True,
    'moe_layers': [],
    'num_experts': 0,
    'num_groups': 1,
    'stochastic_depth_droppath_prob': None,
    'use_fused_layernorm': _Any(False),
  },
  'ConformerLayer': {
    **_Free('allow_attention_summaries remat', False),
    'adapter_pos': _Any('block_sequential'),
    'adapter_tpl': None,
    'fflayer_task_ids': '',
    'fflayer_weight_sharing': False,
    'list_regex_dtypes': [],
    'moe_expert_id_field_name': _Any('language_id'),
  },
  'LConvLayer': {'split_act_gated_linear_start': False},
  'Conv2DLayerWithPadding': _Off('partial_conv v2_padding weight_norm', False),
  'CausalConv2DLayerWithPadding': {'use_stride_for_pad': False},
  'DepthwiseConv2DLayer': {'time_alignment': _Any(None)},
  'GroupNormLayer': {'enable_cross_replica_sum_on_tpu': _Any(False), 'window_size': 0},
  'SpectrumAugmenter': {
    **_Off('block_mask_prob freq_noise_max_stddev', 0.0),
    **_Off('gaussian_noise unstack use_noise', False),
    'block_mask_size': _Any(None),
    'domain_ids': [0],
    'freq_noise_warmup_steps': _Any(0),
    'stack_height': _Any(3),
    'use_input_dependent_random_seed': _Any(False),
  },
  'MelAsrFrontend': {
    **_Off('channel_count frame_stride', 1),
    **_Off('stack_left_context stack_right_context', 0),
    'use_divide_stream': False,
  },
  'LSTMCellSimple': {
    **_Off('apply_pruning_to_projection gradient_pruning no_wm_if_compress', False),
    **_PRUNING,
    'deterministic': _Any(False),
  },
  'BaseAttentionLayer': {'atten_dropout_deterministic': _Any(False)},
  'AdditiveAttention': {'same_batch_size': _Any(False)},
  'Base': {  # Of the optimizers.
    'add_summary_in_apply': _Any(True),
    'clear_variable_scope': None,
    'use_bf16_gradients_ar': False,
  },
  'XLAShardingAdafactor': {'cond_is_finite': _Any(False), 'decay_exponent_offset': 0},
  'CosineSchedule': {'half_cycle': True},
  'LinearRampupCosineSchedule': {'num_splits': 1},
  'TransformerSchedule': {'cyclical_step': None},
  'Learner': {**_LEARNING, **_Off('gradient_combiner skip_zero_gradients', None)},
  'BaseTask': {**_Off('defer_global_step_update task_global_step', False), 'online_encoder': None},
  'train': {
    **_LEARNING,
    **_Off('ema_decay_moving_vars ema_schedule init_from_checkpoint_override', None),
    **_Free('tpu_computation_shape tpu_device_order_mode', None),
    **_Off('checkpoint_finite_check keep_per_example_loss', False),
    'async_checkpointing': _Any(True),
    'enqueue_max_steps': -1,
    'pruning_hparams_dict': None,
    'save_keep_checkpoint_every_n_hours': 0.5,
    'start_up_delay_steps': _Any(200),
    'tpu_steps_per_loop': _Any(1000),
    'vn_start_step': _Any(200_000_000),
    'vn_std': _Any(0.0),
  },
  'BaseInputGenerator': {
    **_Off('decoder_samples_per_summary eval_samples_per_summary num_partitions', None),
    **_Off('filter_sparse_tensors use_partitioned_infeed_queue use_tpu_embedding_v2', False),
    **_Free('outfeed_in_logical_order use_per_core_infeed use_per_host_infeed', False),
    'cpu_passthrough_keys': _Any([]),
    'file_datasource': _Any(None),
    'input_stats_summary_interval_steps': _Any(10),
    'tpu_embedding_mode': _Any('train'),
    'tpu_infeed_parallelism': _Any(1),
  },
  'BaseInputGeneratorFromFiles': {
    **_Free('file_buffer_size_in_seconds flush_every_n', 0),
    'all_zero_source_id_without_within_batch_mixing': True,
    'batch_mixing_partition_boundaries': None,
    'num_batcher_threads': _Any(1),
    'repeat_count': _Any(-1),
    'use_tf_data_service': _Any(True),
    'use_within_batch_mixing': _Any(False),
  },
  'BaseSequenceInputGenerator': {
    'bucket_adjust_every_n': 0,
    'pad_to_max_seq_length': _Any(False),
    'tokenizer_dict': _Any({}),
  },
  'SimpleDataSource': {'bprop_variable_filters': None, 'source_id_offset': 0},
  'BaseTokenizer': {'target_wb_id': -1},
  'SentencePieceTokenizer': {'alpha': _Any(1.0), 'nbest_size': 0},
  'VocabFileTokenizer': {'ngram_separator': '', 'ngram_vocab_filepath': None},
  'WpmTokenizer': {'merge_prob': 1.0},
  'BaseBeamSearchDecoder': {'bias_only_if_consistent': True, 'stochastic_beam_search_top_k': 8},
  'BeamSearchHelper': {
    **_Off('batch_major_compute force_eos_in_top_k force_last_chunk_eoc_in_top_k', False),
    **_Off('merge_paths reorder_tarzan_states', False),
    # These say when Lingvo's search gives up. Ours has one rule for that.
    **_Free('ensure_full_beam force_eos_in_last_step terminate_beams_independently', False),
    'beam_size': _Any(3.0),
    'atten_vecs_in_hypothesis_protos': _Any(True),
    'merged_topk_buffer_size_factor': 2,
    'short_seq_limit': _Any(0),
    'target_eoc_id': -1,
  },
}


def Find(params: tree.Tree, name: str) -> tree.Entry | None:
  """The entry that such a param has until it is set; None if `params` has none such."""
  for kind in _Kinds(params):
    if name in _BY_CLASS.get(kind, ()):
      return _Entry(_BY_CLASS[kind][name])
  return None


def Given(params: tree.Tree, name: str) -> tree.Entry | None:
  """The entry of such a param, if it has been set. A subclass's own of that name is not it."""
  entry = tree.Entries(params).get(name)
  return entry if entry is not None and entry.description == _DESCRIPTION else None


def _Kinds(params: tree.Tree) -> Iterator[str]:
  """The keys of `_BY_CLASS` that apply. A task's `train` has no class, so a param tells it."""
  if 'cls' in params:
    bases = getattr(params.cls, '__mro__', ())
    yield from (each.__name__ for each in bases if each.__module__.startswith('zoo.'))
  elif 'max_skipped_steps' in params:
    yield 'train'


def _Entry(row: _Value | _Any | Group) -> tree.Entry:
  default = row.default if isinstance(row, _Any) else row

  def RequireOff(_: None, param: tree.Named, value: _Value) -> None:
    if not tree.Equal(value, default):
      raise ValueError(
        f'{param.name} must stay {default!r}: that feature of Lingvo is left out. See '
        f'{errors.PORTING_PAGE}.'
      )

  return tree.Entry(
    value=default if isinstance(default, Group) else tree.CopyValue(default),
    description=_DESCRIPTION,
    validator=None if isinstance(row, _Any | Group) else RequireOff,
    optional=default is None,
    origin=tree.Origin('its default'),
    fixed=False,
  )
