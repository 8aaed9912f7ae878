"""A T5 as Transformers would have it."""

import itertools

import attrs
from sentencepiece import sentencepiece_model_pb2

from zoo.core import base_model, data, errors
from zoo.core.exporting import hugging_face
from zoo.core.importing import engine
from zoo.core.importing.hub_names import THEIR_ACTIVATIONS
from zoo.core.importing.source import Json
from zoo.core.seq2seq.codec import Seq2SeqCodec
from zoo.core.seq2seq.task import Seq2SeqTask
from zoo.tasks.t5 import recipes, rules, tokenizer
from zoo.tasks.t5.formats.hugging_face import FIELDS

_PARTS = ('encoder', 'decoder', 'softmax', 'target_emb', 'source_emb')


def Describe(task: base_model.BaseTask) -> engine.HubModel | None:
  """None for a task that is not an encoder-decoder."""
  if not isinstance(task, Seq2SeqTask):
    return None
  p = task.params
  if 'stack' not in p.encoder or p.encoder.stack.logit_bias_tpl is None:
    raise errors.NotSupportedError(
      'The one encoder-decoder that is exported to Transformers is T5, which needs a relative bias '
      'in task.encoder.stack.logit_bias_tpl. Use --format=ctranslate2, or a SavedModel.'
    )
  shape = recipes.Shape.Of(p)
  activation = shape.activation.removesuffix('_GLU')
  shape = attrs.evolve(
    shape,
    vocab_size=task.model.params.target_vocab_size,
    activation=shape.activation if activation in THEIR_ACTIVATIONS else 'RELU',
    scale_output=shape.tied,
  )
  hugging_face.RequireLike(p, recipes.T5(shape), _PARTS, 'T5')
  theirs = THEIR_ACTIVATIONS[activation]
  config = {key: getattr(shape, field) for key, field in FIELDS.items()} | {
    'model_type': 't5',
    'architectures': ['T5ForConditionalGeneration'],
    'feed_forward_proj': f'gated-{theirs}' if shape.gated else theirs,
    'dense_act_fn': theirs,
    'is_gated_act': shape.gated,
    'decoder_start_token_id': tokenizer.PAD_ID,
    'pad_token_id': tokenizer.PAD_ID,
    'eos_token_id': tokenizer.EOS_ID,
  }
  prefix = p.codec.prefix.strip()
  return engine.HubModel(
    rules.HuggingFace(task.model),
    {'config.json': config, **_TokenizerFiles(task.codec)},
    [f'Put {prefix + " "!r} before each input.'] if prefix else [],
  )


def _TokenizerFiles(codec: Seq2SeqCodec) -> dict[str, bytes | Json]:
  own = codec.source_tokenizer
  if own is not codec.target_tokenizer:
    raise errors.NotSupportedError("Transformers' T5 can have no task.codec.target_tokenizer.")
  if isinstance(own, data.HuggingFaceTokenizer):
    return hugging_face.TokenizerFiles(own, own.backend)
  if not isinstance(own, tokenizer.T5Tokenizer):
    raise errors.NotSupportedError(
      f'task.codec.tokenizer is a {type(own).__name__}, but Transformers needs a T5Tokenizer.'
    )
  added = own.vocab_size - own.processor.GetPieceSize()
  return {
    'spiece.model': own.content,
    'tokenizer_config.json': {'tokenizer_class': 'T5Tokenizer', 'extra_ids': added},
    **_Converted(own),
  }


def _Converted(own: tokenizer.T5Tokenizer) -> dict[str, bytes]:
  """A unigram model as `tokenizer.json`, which Transformers reads with no further package."""
  model = sentencepiece_model_pb2.ModelProto.FromString(own.content)  # type: ignore[attr-defined]
  if model.trainer_spec.model_type != model.trainer_spec.UNIGRAM:
    return {}
  library, pieces, special = errors.ImportExtra('tokenizers', 'pretrained'), own.pieces, own.special
  scored = list(itertools.zip_longest(pieces, [x.score for x in model.pieces], fillvalue=0.0))
  converted = library.Tokenizer(
    library.models.Unigram(scored, special.unk, model.trainer_spec.byte_fallback)
  )
  if table := model.normalizer_spec.precompiled_charsmap:
    converted.normalizer = library.normalizers.Precompiled(table)
  converted.pre_tokenizer = library.pre_tokenizers.Sequence(
    [library.pre_tokenizers.WhitespaceSplit(), library.pre_tokenizers.Metaspace()]
  )
  converted.decoder = library.decoders.Metaspace()
  converted.post_processor = library.processors.TemplateProcessing(
    ['$A', pieces[special.eos]], special_tokens=[(pieces[special.eos], special.eos)]
  )
  converted.add_special_tokens([pieces[i] for i in sorted({*special, *tokenizer.Sentinels(own)})])
  return {'tokenizer.json': converted.to_str().encode()}
