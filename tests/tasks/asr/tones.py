"""A language of three words, each a tone, which a small recognizer learns in a hundred steps."""

import json

import numpy as np
import soundfile

RATE = 16000
HERTZ = {'low': 300, 'mid': 1000, 'high': 3000}
SMALL = (
  'task.encoder.num_layers:1;task.encoder.subsampling_channels:[4,4];task.frontend.num_bins:16;'
  'task.specaugment.freq_mask_count:0;task.specaugment.time_mask_max_frames:3;'
  'task.specaugment.freq_warp_max_bins:1;task.specaugment.time_warp_max_frames:2;'
  'train.lr_schedule.warmup_steps:10;train.learning_rate:0.005;input.batching.batch_size:8.0'
)


def Say(text, rate=RATE):
  """The samples of a text: 0.2 s for each word, between pauses with faint noise."""
  pause, time = np.zeros(rate // 8), np.arange(rate // 5) / rate
  words = [np.sin(2 * np.pi * HERTZ[word] * time) * np.hanning(len(time)) for word in text.split()]
  samples = np.concatenate([pause, *(part for word in words for part in (word / 2, pause))])
  return (samples + np.random.default_rng(0).normal(0, 0.003, len(samples))).astype(np.float32)


def WriteCorpus(folder, train=60, dev=6):
  rng = np.random.default_rng(0)
  (folder / 'clips').mkdir(parents=True)
  for split, count in (('train', train), ('dev', dev)):
    rows = []
    for i in range(count):
      text, name = ' '.join(rng.choice(list(HERTZ), rng.integers(1, 4))), f'clips/{split}{i}.wav'
      soundfile.write(folder / name, Say(text), RATE)
      rows.append(json.dumps({'audio_filepath': name, 'text': text.capitalize() + '.'}) + '\n')
    (folder / f'{split}.jsonl').write_text(''.join(rows))
  return folder
