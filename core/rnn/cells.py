"""Recurrent cells. Shapes: B rows, D inputs, H hidden units, M outputs."""

import abc
from typing import Self

import tensorflow as tf

from zoo.core import base_layer, errors, hyperparams
from zoo.core.config import checks
from zoo.core.graph import kernels, products, shapes, structures, weights
from zoo.core.nested_map import NestedMap


class RNNCell(base_layer.BaseLayer):
  """One step of a recurrence. A subclass defines `zero_state`, `GetOutput` and `FProp`.

  In place of `FProp` it may define `_Mix`, for the products, and `_Gates`, for the rest.

  Shapes: B rows, D inputs, H hidden units, M outputs.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('inputs_arity', 1, 'The number of tensors in inputs.act.')
    p.Define(
      'num_input_nodes',
      0,
      'The size of the inputs, D, summed over all tensors in inputs.act.',
      validator=checks.NON_NEGATIVE_INT,
    )
    p.Define(
      'num_output_nodes', 0, 'The size of the outputs, M.', validator=checks.NON_NEGATIVE_INT
    )
    p.Define('reset_cell_state', False, 'Zeroes the state of rows whose inputs.reset_mask is 0.')
    return p

  @abc.abstractmethod
  def zero_state(self, theta: NestedMap, batch_size: tf.Tensor | int) -> NestedMap:
    """Returns the state before the first step, with `batch_size` rows."""

  @abc.abstractmethod
  def GetOutput(self, state: NestedMap) -> tf.Tensor:
    """Returns the [B, M] part of a state that the next layer reads."""

  def batch_size(self, inputs: NestedMap) -> tf.Tensor:
    """Returns the number of rows in `inputs.act`."""
    return tf.shape(inputs.act[0])[0]

  def FProp(
    self, theta: NestedMap, state0: NestedMap, inputs: NestedMap
  ) -> tuple[NestedMap, NestedMap]:
    """Takes one step.

    Args:
      theta: The cell's weights.
      state0: The state from `zero_state`, or from the step before.
      inputs: A map of `act`, a list of [B, ...] tensors; a [B, 1] `padding`, whose padded rows keep
        their state; and, with `reset_cell_state`, a [B, 1] `reset_mask`.

    Returns:
      The next state, and an empty map where Lingvo has extras for a hand-written gradient.
    """
    if self.params.reset_cell_state:
      state0 = self._ResetState(state0.DeepCopy(), inputs)
    return self._Gates(self._Mix(theta, state0, inputs), theta, state0, inputs), NestedMap()

  def _ResetState(self, state: NestedMap, inputs: NestedMap) -> NestedMap:
    """Returns `state` with zeros in the rows whose `inputs.reset_mask` is 0."""
    return state.Transform(lambda x: x * tf.cast(inputs.reset_mask, x.dtype))

  def _Mix(self, theta: NestedMap, state0: NestedMap, inputs: NestedMap) -> tf.Tensor:
    """Returns the product of the weights with the inputs and the state, for `_Gates`."""
    raise NotImplementedError(f'{type(self).__name__} implements neither FProp nor _Mix.')

  def _Gates(
    self, xmw: tf.Tensor, theta: NestedMap, state0: NestedMap, inputs: NestedMap
  ) -> NestedMap:
    """Returns the next state, given `xmw`, the result of `_Mix`."""
    raise NotImplementedError(f'{type(self).__name__} implements neither FProp nor _Gates.')

  def _ZoneOut(
    self,
    prev_v: tf.Tensor,
    cur_v: tf.Tensor,
    padding_v: tf.Tensor | None,
    zo_prob: float,
    is_eval: bool,
    random_uniform: tf.Tensor | None,
  ) -> tf.Tensor:
    """Applies zoneout to one tensor of the state, and returns the result.

    Args:
      prev_v: Its [B, ...] value before the step.
      cur_v: Its new value.
      padding_v: [B, 1] paddings, or None. Padded rows keep their old value.
      zo_prob: The probability that an element keeps its old value.
      is_eval: Mixes the old and the new values by that probability, rather than choosing.
      random_uniform: In training, a draw from [0, 1) for each element.
    """
    if zo_prob and is_eval:
      cur_v = zo_prob * prev_v + (1 - zo_prob) * cur_v
    elif zo_prob:
      cur_v = tf.where(tf.less(random_uniform, zo_prob), prev_v, cur_v)
    return cur_v if padding_v is None else tf.where(tf.greater(padding_v, 0), prev_v, cur_v)


class _GatedCell(RNNCell):
  """A cell whose state is a memory `c` of size H, and an output `m` of size M."""

  _HAS_NOISY_WEIGHTS = True

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'num_hidden_nodes',
      0,
      'The size of the memory, whose output is then projected to num_output_nodes; 0 for no '
      'projection.',
      validator=checks.NON_NEGATIVE_INT,
    )
    p.Define(
      'cell_value_cap',
      10.0,
      'Clips the memory to this magnitude; None for no clipping.',
      fixed=True,
    )
    p.Define(
      'zo_prob',
      0.0,
      'Zoneout: the probability that an element of the state keeps its old value.',
      validator=checks.FRACTION,
    )
    p.Define('bias_init', weights.WeightInit.Constant(0.0), 'The initializer of the biases.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    if not (p.num_input_nodes and p.num_output_nodes):
      raise errors.BadValueError(f'{self.path}: set num_input_nodes and num_output_nodes.')
    if p.num_hidden_nodes:
      self._CreateWeight('w_proj', [self.hidden_size, self.output_size], p.params_init)

  @property
  def output_size(self) -> int:
    """The size M of the output `m`."""
    return self.params.num_output_nodes

  @property
  def hidden_size(self) -> int:
    """The size H of the memory `c`."""
    return self.params.num_hidden_nodes or self.params.num_output_nodes

  def zero_state(self, theta: NestedMap, batch_size: tf.Tensor | int) -> NestedMap:
    """Returns a state of zeros: the [B, M] output `m` and the [B, H] memory `c`."""
    dtype = structures.FPropDtype(self.params)
    return NestedMap(
      m=tf.zeros([batch_size, self.output_size], dtype),
      c=tf.zeros([batch_size, self.hidden_size], dtype),
    )

  def GetOutput(self, state: NestedMap) -> tf.Tensor:
    return state.m

  def _CreateWeight(self, name: str, shape: list[int], init: hyperparams.Params) -> None:
    self.CreateVariable(name, weights.WeightParams(shape, init, self.params.dtype))

  def _Joined(self, inputs: NestedMap, output: tf.Tensor) -> tf.Tensor:
    return tf.concat(self._CastToFPropDtype([*inputs.act, output]), axis=1)

  def _Capped(self, memory: tf.Tensor) -> tf.Tensor:
    cap = self.params.cell_value_cap
    return memory if cap is None else kernels.Clip(memory, cap)

  def _Projected(self, theta: NestedMap, output: tf.Tensor) -> tf.Tensor:
    return products.MatMul(output, theta.w_proj) if self.params.num_hidden_nodes else output

  def _ApplyZoneOut(
    self, state0: NestedMap, inputs: NestedMap, new_c: tf.Tensor, new_m: tf.Tensor
  ) -> NestedMap:
    """Returns the next state from the new memory and output, after zoneout and padding."""
    chance, state = self.params.zo_prob, NestedMap()
    for name, new in (('c', new_c), ('m', new_m)):
      draws = None
      if chance and not self.do_eval:
        draws = tf.random.stateless_uniform(tf.shape(new), self.DrawSeed())
      old = self._CastToFPropDtype(state0[name])
      state[name] = self._ZoneOut(old, new, inputs.padding, chance, self.do_eval, draws)
    return state


class LSTMCellSimple(_GatedCell):
  """An LSTM. The columns of `wm` are the candidate, then the input, forget and output gates."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'forget_gate_bias', 0.0, "A constant that is added to the forget gate's logit.", fixed=True
    )
    p.Define('output_nonlinearity', True, 'Applies tanh to the memory before the output gate.')
    p.Define('enable_lstm_bias', True, 'Gives the gates learned biases.')
    p.Define('couple_input_forget_gates', False, 'Makes the input gate 1 minus the forget gate.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    width = self.num_gates * self.hidden_size
    self._CreateWeight('wm', [p.num_input_nodes + self.output_size, width], p.params_init)
    if p.enable_lstm_bias:
      self._CreateWeight('b', [width], p.bias_init)

  @property
  def num_gates(self) -> int:
    """The number of gates, counting the candidate: 4, or 3 if two are coupled."""
    return 3 if self.params.couple_input_forget_gates else 4

  def _Mix(self, theta: NestedMap, state0: NestedMap, inputs: NestedMap) -> tf.Tensor:
    return products.Affine(self._Joined(inputs, state0.m), theta.wm)

  def _Gates(
    self, xmw: tf.Tensor, theta: NestedMap, state0: NestedMap, inputs: NestedMap
  ) -> NestedMap:
    return self._GatesInternal(theta, state0, inputs, *self._RetrieveAndSplitGates(xmw, theta))

  def _GetBias(self, theta: NestedMap) -> tf.Tensor:
    """Returns the [num_gates * H] bias: the learned one plus `forget_gate_bias`."""
    p, dtype = self.params, structures.FPropDtype(self.params)
    fixed = tf.one_hot(self.num_gates - 2, self.num_gates, p.forget_gate_bias, 0.0)
    fixed = tf.cast(tf.repeat(fixed, self.hidden_size), dtype)
    if not p.enable_lstm_bias:
      return fixed
    return theta.b + fixed if p.forget_gate_bias else theta.b

  def _RetrieveAndSplitGates(self, xmw: tf.Tensor, theta: NestedMap) -> list[tf.Tensor | None]:
    """Returns the [B, H] logits of the candidate and three gates; None for a coupled input gate."""
    gates = tf.split(kernels.AddBias(xmw, self._GetBias(theta)), self.num_gates, axis=1)
    return [gates[0], None, *gates[1:]] if self.params.couple_input_forget_gates else gates

  def _GatesInternal(
    self,
    theta: NestedMap,
    state0: NestedMap,
    inputs: NestedMap,
    i_i: tf.Tensor,
    i_g: tf.Tensor | None,
    f_g: tf.Tensor,
    o_g: tf.Tensor,
  ) -> NestedMap:
    """Returns the next state, given the logits of the candidate and of the three gates."""
    kept = tf.sigmoid(f_g)
    admitted = 1 - kept if i_g is None else tf.sigmoid(i_g)
    memory = kept * self._CastToFPropDtype(state0.c) + admitted * tf.tanh(i_i)
    memory = self._Capped(self._ProcessNewC(theta, memory))
    output = tf.sigmoid(o_g) * (tf.tanh(memory) if self.params.output_nonlinearity else memory)
    return self._ApplyZoneOut(state0, inputs, memory, self._Projected(theta, output))

  def _ProcessNewC(self, theta: NestedMap, new_c: tf.Tensor) -> tf.Tensor:
    """Returns the new [B, H] memory. A subclass may change it here, before it is capped."""
    return new_c


class LayerNormalizedLSTMCellSimple(LSTMCellSimple):
  """An LSTM that normalizes each gate before it adds the bias (Ba et al., 2016)."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'layer_norm_epsilon',
      1e-8,
      'A small number that the layer norm adds to the variance.',
      fixed=True,
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    ones = weights.WeightInit.Constant(1.0)
    self._CreateWeight('ln_scale', [self.num_gates * self.hidden_size], ones)

  def _Gates(
    self, xmw: tf.Tensor, theta: NestedMap, state0: NestedMap, inputs: NestedMap
  ) -> NestedMap:
    by_gate = tf.reshape(xmw, [-1, self.num_gates, self.hidden_size])
    scale = tf.reshape(theta.ln_scale, by_gate.shape[1:])
    normalized = _Normalize(by_gate, scale, self.params.layer_norm_epsilon)
    return super()._Gates(tf.reshape(normalized, shapes.GetShape(xmw)), theta, state0, inputs)


class GRUCell(_GatedCell):
  """A GRU (Cho et al., 2014), by default with layer norm before each activation."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('enable_gru_bias', False, 'Gives the gates learned biases.')
    p.Define('apply_layer_norm', True, 'Applies layer norm to each gate, before its bias is added.')
    p.Define(
      'layer_norm_epsilon',
      1e-8,
      'A small number that the layer norm adds to the variance.',
      fixed=True,
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    zeros = weights.WeightInit.Constant(0.0)
    for gate, size in (('n', self.hidden_size), ('u', self.hidden_size), ('r', self.output_size)):
      self._CreateWeight(f'w_{gate}', [p.num_input_nodes + self.output_size, size], p.params_init)
      if p.enable_gru_bias:
        self._CreateWeight(f'b_{gate}', [size], p.bias_init)
      if p.apply_layer_norm:
        self._CreateWeight(f'b{gate}_ln_scale', [size], zeros)
    if p.num_hidden_nodes and p.enable_gru_bias:
      self._CreateWeight('b_proj', [self.output_size], p.bias_init)

  def FProp(
    self, theta: NestedMap, state0: NestedMap, inputs: NestedMap
  ) -> tuple[NestedMap, NestedMap]:
    if self.params.reset_cell_state:
      state0 = self._ResetState(state0.DeepCopy(), inputs)
    state0 = self._CastToFPropDtype(state0)
    joined = self._Joined(inputs, state0.m)
    reset, update = (tf.sigmoid(self._Gate(theta, gate, joined)) for gate in 'ru')
    candidate = tf.tanh(self._Gate(theta, 'n', self._Joined(inputs, reset * state0.m)))
    memory = self._Capped((1 - update) * state0.c + update * candidate)
    output = self._Projected(theta, memory)
    if 'b_proj' in theta:
      output = kernels.AddBias(output, theta.b_proj)
    return self._ApplyZoneOut(state0, inputs, memory, output), NestedMap()

  def LayerNorm(self, x: tf.Tensor, scale: tf.Tensor) -> tf.Tensor:
    """Normalizes [B, size] values over their last axis, and multiplies them by `scale`."""
    return _Normalize(x, scale, self.params.layer_norm_epsilon)

  def _Gate(self, theta: NestedMap, gate: str, joined: tf.Tensor) -> tf.Tensor:
    p = self.params
    x = products.Affine(joined, theta[f'w_{gate}'])
    if p.apply_layer_norm:
      x = self.LayerNorm(x, 1 + theta[f'b{gate}_ln_scale'])
    return kernels.AddBias(x, theta[f'b_{gate}']) if p.enable_gru_bias else x


def _Normalize(x: tf.Tensor, scale: tf.Tensor, epsilon: float) -> tf.Tensor:
  normalized = kernels.Normalize(kernels.Widen(x), kernels.Widen(scale), epsilon, center=True)
  return tf.cast(normalized, x.dtype)
