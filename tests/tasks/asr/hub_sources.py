"""Small Whisper and wav2vec 2.0 models, which are the same here and under Transformers.

`benchmarks/reference/speech_transformers.py` imports this too, so it needs nothing of the zoo.
"""

import json
import pathlib
import zlib

import numpy as np
import safetensors.numpy
import soundfile
import tokenizers

RECORD = pathlib.Path(__file__).with_name('transformers.json')
RATE = 16000
TEXTS = ['Go on', 'no', "it's a café"]
LOGITS_KEPT = np.s_[::3, ::7]

_WHISPER = {
  'd_model': 16,
  'encoder_layers': 1,
  'decoder_layers': 2,
  'encoder_ffn_dim': 24,
  'decoder_ffn_dim': 20,
  'encoder_attention_heads': 2,
  'decoder_attention_heads': 4,
  'num_mel_bins': 20,
  'max_source_positions': 100,  # Windows of two seconds.
  'max_target_positions': 24,
}
WHISPERS = {'whisper': _WHISPER, 'whisper_english': _WHISPER | {'activation_function': 'relu'}}
LANGUAGES = ('en', 'de', 'fr')
# Each by the options of `zoo.Predictor`.
SEARCHES = {
  'detected': {},
  'translated': {'language': 'de', 'translate': True},
  'beam': {'language': 'fr', 'beam_size': 3},
  'timestamps': {'timestamps': True},
}

_WAV2VEC2 = {
  'hidden_size': 16,
  'num_hidden_layers': 2,
  'num_attention_heads': 2,
  'intermediate_size': 24,
  'conv_dim': [8, 6, 10],
  'conv_kernel': [10, 8, 9],
  'conv_stride': [5, 8, 8],
  'num_conv_pos_embeddings': 6,
  'num_conv_pos_embedding_groups': 2,
}
_LARGE = {'feat_extract_norm': 'layer', 'do_stable_layer_norm': True, 'conv_bias': True}
WAV2VEC2S = {
  'wav2vec2': _WAV2VEC2,
  'wav2vec2_large': _WAV2VEC2 | _LARGE | {'num_conv_pos_embeddings': 5},
}


def Sounds():
  """A recording for each of `TEXTS`: a rising tone in noise, on the grid of 16 bits."""
  rng, sounds = np.random.default_rng(0), []
  for seconds, hertz, noise in ((1.9, 200, 0.002), (0.4, 2500, 0.1), (1.1, 900, 0.02)):
    t = np.arange(int(seconds * RATE)) / RATE
    sound = 0.05 + 0.3 * np.sin(2 * np.pi * hertz * (t + t**2)) + rng.normal(0, noise, len(t))
    sounds.append((np.rint(sound * 2**15) / 2**15).astype(np.float32))
  return sounds


def Weight(name, shape):
  """No weight keeps its initial value."""
  rng = np.random.default_rng(zlib.crc32(name.encode()))
  is_norm = 'layer_norm' in name
  spread = 0.1 if is_norm or name.endswith('.bias') else 0.5
  return rng.normal(1 if is_norm and name.endswith('weight') else 0, spread, shape).astype('f4')


def WriteWhisperTokenizer(folder):
  """Single bytes and the tokens that steer the model. Returns the ids."""
  alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
  steering = 'translate transcribe startoflm startofprev nospeech notimestamps'
  names = ['endoftext', 'startoftranscript', *LANGUAGES, *steering.split()]
  bpe = tokenizers.Tokenizer(tokenizers.models.BPE({x: i for i, x in enumerate(alphabet)}, []))
  bpe.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
  bpe.decoder = tokenizers.decoders.ByteLevel()
  bpe.add_special_tokens([f'<|{name}|>' for name in names])
  bpe.save(str(folder / 'tokenizer.json'))
  return bpe.get_vocab()


def Recorded(design):
  return json.loads(RECORD.read_bytes())[design]


def Write(design, folder):
  """The folder that Transformers wrote, from its record."""
  folder.mkdir(parents=True, exist_ok=True)
  record = Recorded(design)
  if design in WHISPERS:
    WriteWhisperTokenizer(folder)
  for name, content in record['files'].items():
    (folder / name).write_text(json.dumps(content))
  tensors = {name: Weight(name, shape) for name, shape in record['shapes'].items()}
  safetensors.numpy.save_file(tensors, folder / 'model.safetensors')
  return folder


def Change(folder, name, **changes):
  """Sets keys of one of a model's JSON files."""
  path = folder / name
  path.write_text(json.dumps((json.loads(path.read_bytes()) if path.exists() else {}) | changes))
  return folder


def WriteCorpus(folder):
  """The sounds and their texts, as both Train and Dev. Returns the names of the recordings."""
  folder.mkdir(parents=True, exist_ok=True)
  paths = [str(folder / f'{i}.wav') for i in range(len(TEXTS))]
  for path, sound in zip(paths, Sounds(), strict=True):
    soundfile.write(path, (sound * 2**15).astype(np.int16), RATE)
  rows = [json.dumps({'audio_filepath': x, 'text': y}) for x, y in zip(paths, TEXTS, strict=True)]
  for split in ('train', 'dev'):
    (folder / f'{split}.jsonl').write_text('\n'.join(rows))
  return paths
