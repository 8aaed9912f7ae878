"""The encoder-decoder network."""

from typing import Any, Self

import tensorflow as tf

from zoo.core import base_layer, errors, hyperparams, layers, search
from zoo.core.config import checks, tree
from zoo.core.graph import structures
from zoo.core.nested_map import NestedMap
from zoo.core.transformer.trunk import TransformerTrunk


class EncoderDecoder(base_layer.BaseLayer):
  """Embeddings, an encoder for each source, a decoder and a softmax."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('encoder', None, 'A TransformerTrunk; each source gets one.')
    p.Define('decoder', None, 'A TransformerTrunk that attends to the sources.')
    cls.DefineParts(p)
    p.Define(
      'source_vocab_size',
      None,
      "None if the source has the target's vocabulary.",
      validator=checks.POSITIVE_INT,
    )
    p.Define('target_vocab_size', 0, 'Number of classes V.', validator=checks.POSITIVE_INT)
    p.Define(
      'num_sources',
      1,
      "Those after the first are in the target's vocabulary.",
      validator=checks.POSITIVE_INT,
    )
    return p

  @staticmethod
  def DefineParts(p: hyperparams.Params) -> None:
    """Defines and sets the params that the network shares with its task."""
    p.Set(encoder=TransformerTrunk.Params(), decoder=TransformerTrunk.Params())
    p.decoder.stack.Set(mask_self_atten=True, has_aux_atten=True)
    p.Define('softmax', layers.SharedSoftmaxLayer.Params(), 'The output layer.')
    p.Define('target_emb', None, "The target's embeddings; None to use the softmax's weights.")
    p.Define(
      'source_emb', None, "The source's; None to share the target's, where the vocabulary is one."
    )

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    dim = p.decoder.stack.mdl_dim
    if p.encoder.stack.mdl_dim != dim:
      raise errors.BadValueError(
        f"The encoder's mdl_dim ({p.encoder.stack.mdl_dim}) must equal the decoder's ({dim})."
      )
    self._takes_lists = any('num_sources' in node for _, node in tree.Subtrees(p.decoder))
    if p.num_sources > 1 and not self._takes_lists:
      raise errors.BadValueError(
        "For several sources, the decoder's tr_atten_tpl must be a MultiSourceAttentionLayer."
      )
    self.CreateChild('encoder', p.encoder)
    self.CreateChildren('extra_encoders', [p.encoder] * (p.num_sources - 1))
    self.CreateChild(
      'decoder', structures.SetEverywhere(p.decoder.Copy(), 'num_sources', p.num_sources)
    )
    self.CreateChild(
      'softmax', p.softmax.Copy().Set(input_dim=dim, num_classes=p.target_vocab_size)
    )
    if p.target_emb is not None:
      self.CreateChild(
        'target_emb', p.target_emb.Copy().Set(vocab_size=p.target_vocab_size, embedding_dim=dim)
      )
    elif not hasattr(self.softmax, 'EmbLookup'):
      raise errors.BadValueError(
        f'A {type(self.softmax).__name__} has no embeddings to share: set target_emb.'
      )
    source_emb = p.source_emb
    if source_emb is None and p.source_vocab_size:
      source_emb = layers.SimpleEmbeddingLayer.Params()
      like = p.softmax if p.target_emb is None else p.target_emb
      hyperparams.CopyFieldsSubsetTo(like, source_emb, ['params_init', 'scale_sqrt_depth'])
    if source_emb is not None:
      self.CreateChild(
        'source_emb',
        source_emb.Copy().Set(
          vocab_size=p.source_vocab_size or p.target_vocab_size, embedding_dim=dim
        ),
      )

  def EmbeddingOwner(self, side: str) -> str:
    """The name of the child that embeds the 'source' or the 'target'."""
    return next(name for name in (f'{side}_emb', 'target_emb', 'softmax') if name in self.children)

  def FProp(self, theta: NestedMap, batch: NestedMap) -> NestedMap:
    """Returns [B, T, V] `logits`, and the last layer's [B, N, T, S] attention, `source_probs`."""
    encoded, paddings = self._Encode(theta, batch)
    targets = self._Embed(theta, 'target', batch.tgt.ids)
    decoded = self.decoder.FProp(theta.decoder, targets, batch.tgt.paddings, encoded, paddings)
    return NestedMap(
      logits=self.softmax.Logits(theta.softmax, decoded.hidden), source_probs=decoded.source_probs
    )

  def SearchProblem(
    self, theta: NestedMap, batch: NestedMap, bos_id: int, eos_id: int, max_lengths: tf.Tensor
  ) -> search.Problem:
    encoded, paddings = self._Encode(theta, batch)
    rows = tf.shape(batch.src.ids)[0]

    def Step(ids: tf.Tensor, t: tf.Tensor, state: NestedMap, source: NestedMap) -> Any:
      inputs = self._Embed(theta, 'target', ids)[:, None]
      hidden, state = self.decoder.ExtendStep(
        theta.decoder, inputs, source.projected, source.paddings, state, t
      )
      return self.softmax.Logits(theta.softmax, hidden[:, 0]), state

    return search.Problem(
      step=Step,
      first_ids=tf.fill([rows], bos_id),
      state=self.decoder.InitStates(theta.decoder, rows),
      shared=NestedMap(
        projected=self.decoder.ProjectSource(theta.decoder, encoded), paddings=paddings
      ),
      max_lengths=max_lengths,
      eos_ids=[eos_id],
    )

  def _Embed(self, theta: NestedMap, side: str, ids: tf.Tensor) -> tf.Tensor:
    owner = self.EmbeddingOwner(side)
    return self.children[owner].EmbLookup(theta[owner], ids)

  def _Encode(self, theta: NestedMap, batch: NestedMap) -> tuple[Any, Any]:
    """The encoded source and its paddings: a list of each, if the decoder takes several."""
    sources = [batch.src, *batch.get('extra_src', ())]
    encoders = zip(
      [self.encoder, *self.extra_encoders],
      [theta.encoder, *theta.extra_encoders],
      sources,
      strict=True,
    )
    encoded = [
      encoder.FProp(
        weight, self._Embed(theta, 'target' if i else 'source', source.ids), source.paddings
      ).hidden
      for i, (encoder, weight, source) in enumerate(encoders)
    ]
    paddings = [source.paddings for source in sources]
    return (encoded, paddings) if self._takes_lists else (encoded[0], paddings[0])
