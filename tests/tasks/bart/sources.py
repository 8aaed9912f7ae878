"""Small BART and Marian models, which are the same here and under Transformers.

`benchmarks/reference/bart_transformers.py` imports this too, so it needs nothing of the zoo.
"""

import io
import json
import pathlib
import zlib

import numpy as np
import safetensors.numpy
import sentencepiece
import tokenizers

RECORD = pathlib.Path(__file__).with_name('transformers.json')
ENGLISH = [
  'A dog runs through the park.',
  'Two small birds sit on a wall, and sing!',
  'The café opens at 9 in May.',
  'Who wrote this?',
]
FRENCH = [
  'Un chien court dans le parc.',
  'Deux petits oiseaux chantent sur un mur !',
  'Le café ouvre à 9 heures en mai.',
  'Qui a écrit ceci ?',
]
TEXTS = [*ENGLISH, '>>fra<< the wall', ' A  dog\n\nruns\t ']
ODD_TEXTS = [
  ' >>fra<< a',
  '>>fra<<the >>fra<<',
  '>>deu<< the',
  'a </s> the<unk>b <pad>>>fra<< <s> a',
  '“a” , … 東京\r\n\x1f\u00a0ﬁ e\u0301\u2028🙂',
]
SIZES = {
  'd_model': 16,
  'encoder_layers': 1,
  'decoder_layers': 2,
  'encoder_ffn_dim': 24,
  'decoder_ffn_dim': 20,
  'encoder_attention_heads': 2,
  'decoder_attention_heads': 4,
  'max_position_embeddings': 64,
}
_OPUS = {'activation_function': 'swish', 'scale_embedding': True}
DESIGNS = {
  'bart': {},
  'bart_untied': {'tie_word_embeddings': False, 'scale_embedding': True},
  'marian': _OPUS,
  'marian_separate': _OPUS | {'share_encoder_decoder_embeddings': False},
  'marian_untied': {'activation_function': 'relu', 'tie_word_embeddings': False},
}
LOGITS_KEPT = np.s_[:, ::5, ::29]
_MERGES = ['Ġ t', 'h e', 'Ġt he', 'Ġ a', 'i n', 'Ġ s', 'l l', 'Ġ Ġ', 'Ċ Ċ', 'r u', 'Ġ w']


def Weight(name, shape, eos):
  """No weight keeps its initial value, and EOS is likely enough to end outputs at many lengths."""
  rng = np.random.default_rng(zlib.crc32(name.encode()))
  is_norm = 'norm' in name
  spread = 0.1 if is_norm or name.endswith('.bias') else 0.4
  value = rng.normal(1 if is_norm and name.endswith('weight') else 0, spread, shape)
  if name == 'final_logits_bias':
    value[0, eos] = 2.5
  return value.astype(np.float32)


def WriteTokenizer(design, folder):
  """Writes the tokenizer's own files, and returns the sizes and ids for the model's config."""
  folder.mkdir(parents=True, exist_ok=True)
  return _WriteBpe(folder) if design.startswith('bart') else _WriteSentencePieces(design, folder)


def _WriteBpe(folder):
  merges = [tuple(each.split()) for each in _MERGES]
  special, alphabet = (
    ['<s>', '<pad>', '</s>', '<unk>'],
    tokenizers.pre_tokenizers.ByteLevel.alphabet(),
  )
  ids = {x: i for i, x in enumerate([*special, *sorted(alphabet), *map(''.join, merges), '<mask>'])}
  bpe = tokenizers.Tokenizer(tokenizers.models.BPE(ids, merges))
  bpe.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
  bpe.decoder = tokenizers.decoders.ByteLevel()
  bpe.add_special_tokens([*special, tokenizers.AddedToken('<mask>', lstrip=True)])
  bpe.save(str(folder / 'tokenizer.json'))
  return {'vocab_size': len(ids), 'pad_token_id': 1, 'eos_token_id': 2, 'decoder_start_token_id': 2}


def _WriteSentencePieces(design, folder):
  pieces = {}
  for side, texts in (('source', ENGLISH), ('target', FRENCH)):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.Train(
      sentence_iterator=iter(texts),
      model_writer=model,
      model_type='bpe',
      vocab_size=60,
      minloglevel=2,
    )
    (folder / f'{side}.spm').write_bytes(model.getvalue())
    processor = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    pieces[side] = processor.IdToPiece(list(range(3, 60)))

  def Write(name, tokens):
    listed = dict.fromkeys(['</s>', '<unk>', *tokens, '<pad>'])
    (folder / name).write_text(json.dumps({token: i for i, token in enumerate(listed)}))
    return len(listed)

  if design == 'marian_separate':
    rows = Write('vocab.json', ['>>fra<<', *pieces['source']])
    classes = Write('target_vocab.json', pieces['target'])
  else:
    rows = classes = Write('vocab.json', ['>>fra<<', *pieces['source'], *pieces['target']])
  ids = {'pad_token_id': classes - 1, 'eos_token_id': 0, 'decoder_start_token_id': classes - 1}
  return {'vocab_size': rows, 'decoder_vocab_size': classes, **ids}


def Recorded(design):
  return json.loads(RECORD.read_bytes())[design]


def Write(design, folder):
  """The folder that Transformers wrote, from its record."""
  record, eos = Recorded(design), WriteTokenizer(design, folder)['eos_token_id']
  for name, content in record['files'].items():
    (folder / name).write_text(json.dumps(content))
  tensors = {name: Weight(name, shape, eos) for name, shape in record['shapes'].items()}
  safetensors.numpy.save_file(tensors, folder / 'model.safetensors')
  return folder


def Change(folder, name, **changes):
  """Sets keys of one of a model's JSON files."""
  path = folder / name
  path.write_text(json.dumps((json.loads(path.read_bytes()) if path.exists() else {}) | changes))
  return folder
