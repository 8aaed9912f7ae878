"""Records what Transformers computes with small Whisper and wav2vec 2.0 models. It needs PyTorch.

PYTHONPATH=. python benchmarks/reference/speech_transformers.py
"""

import json
import pathlib
import tempfile

import safetensors.numpy
import torch
import transformers

from tests.tasks.asr import hub_sources as sources


def _Save(model, processor, folder):
  """Gives the model the tests' weights. Returns what the tests need to write its folder again."""
  processor.save_pretrained(folder)
  model.save_pretrained(folder)
  shapes = {
    k: x.shape for k, x in safetensors.numpy.load_file(folder / 'model.safetensors').items()
  }
  for name, shape in shapes.items():
    model.state_dict()[name].copy_(torch.tensor(sources.Weight(name, shape)))
  model.eval()
  paths = sorted(path for path in folder.glob('*.json') if path.name != 'tokenizer.json')
  return {'files': {path.name: json.loads(path.read_bytes()) for path in paths}, 'shapes': shapes}


def _Kept(logits):
  return logits[0].double().numpy()[sources.LOGITS_KEPT].round(5).tolist()


def _WhisperSettings(ids, is_multilingual):
  settings = {
    'max_length': 13,
    'is_multilingual': is_multilingual,
    'no_timestamps_token_id': ids['<|notimestamps|>'],
    'suppress_tokens': [*range(0, 256, 3), *range(257, ids['<|notimestamps|>'])],
    'begin_suppress_tokens': [*range(1, 256, 3), 256],
    'max_initial_timestamp_index': 10,
  }
  if is_multilingual:
    settings['lang_to_id'] = {f'<|{x}|>': ids[f'<|{x}|>'] for x in sources.LANGUAGES}
    settings['task_to_id'] = {x: ids[f'<|{x}|>'] for x in ('transcribe', 'translate')}
  return settings


def _Whisper(design, folder):
  ids, sizes = sources.WriteWhisperTokenizer(folder), sources.WHISPERS[design]
  is_multilingual, end = design == 'whisper', ids['<|endoftext|>']
  marks = {f'{role}_token_id': end for role in ('bos', 'eos', 'pad')}
  marks['decoder_start_token_id'] = ids['<|startoftranscript|>']
  classes = len(ids) + sizes['max_source_positions'] + 1
  config = transformers.WhisperConfig(vocab_size=classes, **sizes, **marks)
  config.begin_suppress_tokens = None
  model = transformers.WhisperForConditionalGeneration(config)
  model.generation_config = transformers.GenerationConfig(
    **marks, **_WhisperSettings(ids, is_multilingual)
  )
  processor = transformers.WhisperProcessor(
    transformers.WhisperFeatureExtractor(feature_size=sizes['num_mel_bins'], chunk_length=2),
    transformers.WhisperTokenizer.from_pretrained(folder),
  )
  record = _Save(model, processor, folder) | {'logits': [], 'searches': {}}
  features = [
    processor(sound, sampling_rate=sources.RATE, return_tensors='pt').input_features
    for sound in sources.Sounds()
  ]
  language_and_task = ['en', 'transcribe'] if is_multilingual else []
  prompt = ['startoftranscript', *language_and_task, 'notimestamps']
  for each, text in zip(features, sources.TEXTS, strict=True):
    fed = [ids[f'<|{name}|>'] for name in prompt]
    fed += processor.tokenizer(f' {text}', add_special_tokens=False).input_ids
    logits = model(each, decoder_input_ids=torch.tensor([fed])).logits
    record['logits'].append(_Kept(logits[:, len(prompt) - 1 :]))
  for name, options in sources.SEARCHES.items():
    if is_multilingual or 'language' not in options:
      arguments = {
        'num_beams': options.get('beam_size', 1),
        'return_timestamps': options.get('timestamps', False),
        'force_unique_generate_call': True,
        'max_new_tokens': 12,
      }
      if is_multilingual:
        task = 'translate' if options.get('translate') else 'transcribe'
        arguments |= {'language': options.get('language'), 'task': task}
      record['searches'][name] = [model.generate(x, **arguments)[0].tolist() for x in features]
  return record


def _Wav2Vec2(design, folder):
  if design == 'wav2vec2':
    tokens, options = ['<pad>', '<s>', '</s>', '<unk>', '|', *"ACFGINOST'"], {}
  else:  # As fine-tuning scripts make it: the blank is last, and BOS and EOS are added after it.
    tokens = [*"acfginost'", '|', '[UNK]', '[PAD]']
    options = {'pad_token': '[PAD]', 'unk_token': '[UNK]'}
  (folder / 'vocab.json').write_text(json.dumps({token: i for i, token in enumerate(tokens)}))
  tokenizer = transformers.Wav2Vec2CTCTokenizer(str(folder / 'vocab.json'), **options)
  config = transformers.Wav2Vec2Config(
    vocab_size=len(tokenizer), pad_token_id=tokenizer.pad_token_id, **sources.WAV2VEC2S[design]
  )
  model = transformers.Wav2Vec2ForCTC(config)
  processor = transformers.Wav2Vec2Processor(transformers.Wav2Vec2FeatureExtractor(), tokenizer)
  record = _Save(model, processor, folder) | {'logits': [], 'losses': [], 'texts': []}
  for sound, text in zip(sources.Sounds(), sources.TEXTS, strict=True):
    labels = tokenizer(text.upper() if 'A' in tokens else text.lower(), return_tensors='pt')
    inputs = processor(sound, sampling_rate=sources.RATE, return_tensors='pt')
    out = model(**inputs, labels=labels.input_ids)
    record['logits'].append(_Kept(out.logits))
    record['losses'].append(float(out.loss))
    record['texts'].append(processor.decode(out.logits[0].argmax(-1)))
  return record


def Main():
  rows = []
  for design in [*sources.WHISPERS, *sources.WAV2VEC2S]:
    with tempfile.TemporaryDirectory() as folder:
      record = (_Whisper if design in sources.WHISPERS else _Wav2Vec2)(design, pathlib.Path(folder))
    rows.append(f'"{design}": {json.dumps(record)}')
  sources.RECORD.write_text('{\n' + ',\n'.join(rows) + '\n}\n')


if __name__ == '__main__':
  transformers.logging.set_verbosity_error()
  transformers.logging.disable_progress_bar()
  with torch.no_grad():
    Main()
