"""The encoder-decoder network."""

from typing import Self

import tensorflow as tf

from zoo.core import base_layer, errors, hyperparams, layers, nn, search
from zoo.core.config import checks, tree
from zoo.core.nested_map import NestedMap
from zoo.core.nn import interfaces
from zoo.core.transformer.trunk import TransformerTrunk


class EncoderDecoder(base_layer.BaseLayer):
  """Embeddings, an encoder for each source, a decoder and a softmax.

  A batch has `src.{ids,paddings}` or, without `embed_source`, `src.{features,paddings}`; any list
  `extra_src` of further sources; and, to train on, `tgt.{ids,paddings}`.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('encoder', None, 'The template of the encoder, an nn.Encoder. Each source gets one.')
    p.Define('decoder', None, 'The params of the decoder, an nn.Decoder.')
    cls.DefineParts(p)
    p.Define(
      'source_vocab_size',
      None,
      "The size of the source's vocabulary; None if it shares the target's.",
      validator=checks.POSITIVE_INT,
    )
    p.Define(
      'embed_source',
      True,
      "Whether the source is token ids to embed. False gives the encoder the source's features as "
      'they are.',
    )
    p.Define(
      'target_vocab_size',
      0,
      "The size of the target's vocabulary, V.",
      validator=checks.POSITIVE_INT,
    )
    p.Define(
      'num_sources',
      1,
      "The number of sources. Those after the first use the target's vocabulary.",
      validator=checks.POSITIVE_INT,
    )
    return p

  @staticmethod
  def DefineParts(p: hyperparams.Params) -> None:
    """Defines and sets in `p` the params that the network shares with its task."""
    p.Set(encoder=TransformerTrunk.Params(), decoder=TransformerTrunk.Params())
    p.decoder.stack.Set(mask_self_atten=True, has_aux_atten=True)
    p.Define('softmax', layers.SharedSoftmaxLayer.Params(), 'The template of the output layer.')
    p.Define(
      'target_emb',
      None,
      "The template of the target's embeddings; None to tie them to the softmax's weights.",
      validator=checks.TEMPLATE,
    )
    p.Define(
      'source_emb',
      None,
      "The template of the source's embeddings; None to share the target's if the vocabulary is "
      "shared, or else for a table like the target's.",
      validator=checks.TEMPLATE,
    )

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    self.CreateChild('encoder', p.encoder)
    self.CreateChildren('extra_encoders', [p.encoder] * (p.num_sources - 1))
    self.CreateChild('decoder', tree.SetEverywhere(p.decoder.Copy(), 'num_sources', p.num_sources))
    self._CheckParts()
    dim = self.decoder.OutputDim()
    self.CreateChild(
      'softmax', p.softmax.Copy().Set(input_dim=dim, num_classes=p.target_vocab_size)
    )
    if p.target_emb is not None:
      self.CreateChild(
        'target_emb', p.target_emb.Copy().Set(vocab_size=p.target_vocab_size, embedding_dim=dim)
      )
    elif not isinstance(self.softmax, interfaces.Embedding):
      raise errors.BadValueError(
        f'A {type(self.softmax).__name__} has no embeddings to share: set target_emb.'
      )
    source_emb = p.source_emb
    if not p.embed_source and (source_emb is not None or p.source_vocab_size):
      raise errors.BadValueError('Without embed_source, set no source_emb or source_vocab_size.')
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

  def _CheckParts(self) -> None:
    for name, kind in (('encoder', nn.Encoder), ('decoder', nn.Decoder)):
      if not isinstance(self.children[name], kind):
        raise errors.BadValueError(
          f'The {name} is a {type(self.children[name]).__name__}, which is no nn.{kind.__name__}.'
        )
    if self.encoder.OutputDim() != self.decoder.SourceDim():
      raise errors.BadValueError(
        f"The encoder's mdl_dim ({self.encoder.OutputDim()}) must equal the decoder's "
        f'({self.decoder.SourceDim()}).'
      )
    if self.decoder.NumSources() != self.params.num_sources:
      raise errors.BadValueError(
        f'The decoder reads {self.decoder.NumSources()} of the {self.params.num_sources} sources. '
        "For several, a TransformerTrunk's tr_atten_tpl must be a MultiSourceAttentionLayer."
      )

  def EmbeddingOwner(self, side: str) -> str:
    """Returns the name of the child that embeds one `side`, 'source' or 'target'."""
    return next(name for name in (f'{side}_emb', 'target_emb', 'softmax') if name in self.children)

  def FProp(self, theta: NestedMap, batch: NestedMap) -> NestedMap:
    """Runs the network on sources and whole targets, with teacher forcing.

    Args:
      theta: The network's weights.
      batch: `src.ids` and `src.paddings`, both [B, S]; and `tgt.ids`, which start with BOS, and
        `tgt.paddings`, both [B, T]. Without `embed_source`, [B, S, F] `src.features` replace the
        ids.

    Returns:
      A map of the [B, T, V] `logits`, and `source_probs`, which is the decoder's [B, N, T, S]
      cross-attention or None.
    """
    sources = self._Encode(theta, batch)
    targets = self._Embed(theta, 'target', batch.tgt.ids)
    decoded = self.decoder.Decode(theta.decoder, targets, batch.tgt.paddings, sources)
    return NestedMap(
      logits=self.softmax.Logits(theta.softmax, decoded.hidden), source_probs=decoded.source_probs
    )

  def SearchProblem(
    self, theta: NestedMap, batch: NestedMap, bos_id: int, eos_id: int, max_lengths: tf.Tensor
  ) -> search.Problem:
    """Encodes a batch's sources, and describes the search for their outputs.

    Args:
      theta: The network's weights.
      batch: A batch as for `FProp`, of which only the sources are read.
      bos_id: The id that the decoder starts from.
      eos_id: The id that ends an output.
      max_lengths: The int32 [B] limits on the lengths of the outputs.

    Returns:
      What a `search.BeamSearch` or a `search.Sampling` takes.
    """
    state, shared = self.decoder.StartDecoding(theta.decoder, self._Encode(theta, batch))

    def Step(
      ids: tf.Tensor, t: tf.Tensor, state: NestedMap, shared: NestedMap
    ) -> tuple[tf.Tensor, NestedMap]:
      inputs = self._Embed(theta, 'target', ids)
      hidden, state = self.decoder.DecodeStep(theta.decoder, inputs, state, shared, t)
      return self.softmax.Logits(theta.softmax, hidden), state

    return search.Problem(
      step=Step,
      first_ids=tf.fill(tf.shape(batch.src.paddings)[:1], bos_id),
      state=state,
      shared=shared,
      max_lengths=max_lengths,
      eos_ids=[eos_id],
      preallocate=self.decoder.Preallocate,
    )

  def _Embed(self, theta: NestedMap, side: str, ids: tf.Tensor) -> tf.Tensor:
    owner = self.EmbeddingOwner(side)
    return self.children[owner].EmbLookup(theta[owner], ids)

  def _Encode(self, theta: NestedMap, batch: NestedMap) -> list[nn.Encoded]:
    source = batch.src
    inputs = (
      self._Embed(theta, 'source', source.ids) if self.params.embed_source else source.features
    )
    encoded = [self.encoder.Encode(theta.encoder, inputs, source.paddings)]
    others = zip(self.extra_encoders, theta.extra_encoders, batch.get('extra_src', ()), strict=True)
    for encoder, weights, source in others:
      inputs = self._Embed(theta, 'target', source.ids)
      encoded.append(encoder.Encode(weights, inputs, source.paddings))
    return encoded
