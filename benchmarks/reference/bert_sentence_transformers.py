"""Records the vectors of Sentence Transformers, for published models and for each of its settings.

It needs PyTorch and `sentence-transformers`, and not paramzoo. Then run `bert_compare.py vectors`.

python benchmarks/reference/bert_sentence_transformers.py OUT_DIR [MORE_FOLDERS...]
"""

import argparse
import json
import pathlib

import torch
import transformers
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules

PUBLISHED = [
  'sentence-transformers/all-MiniLM-L6-v2',
  'sentence-transformers/all-distilroberta-v1',
  'sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2',
  'sentence-transformers/all-mpnet-base-v2',
  'intfloat/e5-small-v2',
]
TEXTS = [
  'A dog runs.',
  'query: Where is the CAFÉ in Zürich?',
  '  Spaces  around and\twithin ',
  '東京は日本の首都です。 Привет, мир! 🙂',
  'All work and no play makes Jack a dull boy. ' * 60,
]
MODES = ['cls', 'max', 'mean', 'mean_sqrt_len_tokens', 'weightedmean', 'lasttoken']
DIM = 16


def SmallEncoder(folder, model_type, tokenizer_name):
  """Saves a random encoder with a published tokenizer."""
  tokenizer = transformers.AutoTokenizer.from_pretrained(tokenizer_name)
  config = transformers.AutoConfig.for_model(
    model_type,
    vocab_size=len(tokenizer),
    hidden_size=DIM,
    intermediate_size=DIM,
    num_hidden_layers=1,
    num_attention_heads=2,
    max_position_embeddings=1026,
    initializer_range=0.5,
  )
  transformers.AutoModel.from_config(config).save_pretrained(folder)
  tokenizer.save_pretrained(folder)
  return str(folder)


def Norm():
  norm = modules.LayerNorm(8)
  for weight in norm.parameters():
    torch.nn.init.normal_(weight)
  return norm


def SaveSettings(out):
  """Yields a folder for each setting."""
  bert = SmallEncoder(out / 'bert', 'bert', 'google-bert/bert-base-cased')
  roberta = SmallEncoder(out / 'roberta', 'roberta', PUBLISHED[1])
  xlm = SmallEncoder(out / 'xlm', 'xlm-roberta', 'FacebookAI/xlm-roberta-base')

  def Save(name, mode='mean', later=(), encoder=bert, text=None, include_prompt=True, **options):
    first = modules.Transformer(encoder, **(text or {}))
    pooling = modules.Pooling(DIM, mode, include_prompt=include_prompt)
    SentenceTransformer(modules=[first, pooling, *later], **options).save(
      str(out / name), create_model_card=False
    )
    return out / name

  def Edited(folder, file_name, **changes):
    path = folder / file_name
    path.write_text(json.dumps(json.loads(path.read_bytes()) | changes))
    return folder

  yield from (Save(mode, mode) for mode in MODES)
  yield Save('all_modes', MODES[::-1])
  old = Save('old_flags')
  flags = ['lasttoken', 'mean_tokens', 'weightedmean_tokens', 'cls_token', 'max_tokens']
  config = {'word_embedding_dimension': DIM} | {f'pooling_mode_{x}': True for x in flags}
  (old / '1_Pooling/config.json').write_text(json.dumps(config))
  yield old
  yield Save('dense', later=[modules.Dense(DIM, 8), modules.Normalize()])
  yield Save(
    'many_modules',
    ['cls', 'max'],
    [
      modules.Normalize(),
      modules.Dense(2 * DIM, 8, False, torch.nn.GELU(), use_residual=True),
      modules.Dropout(),
      Norm(),
      modules.Dense(8, 8, activation_function=None, use_residual=True),
    ],
  )
  yield Save('truncate_dim', later=[modules.Normalize()], truncate_dim=5)
  yield Save('short', text={'max_seq_length': 9})
  yield Save('long', text={'max_seq_length': 600})
  yield Save('max_length', text={'processing_kwargs': {'text': {'max_length': 10}}})
  prompts = {'prompts': {'ask': 'Find this: ', 'other': 'No: '}, 'default_prompt_name': 'ask'}
  for name, encoder in {'bert': bert, 'roberta': roberta, 'xlm': xlm}.items():
    yield Save(f'{name}_prompt', encoder=encoder, **prompts)
    yield Save(f'{name}_prompt_left_out', MODES, encoder=encoder, include_prompt=False, **prompts)
    yield Save(f'{name}_lower_case', encoder=encoder, text={'do_lower_case': True})
    folder = Save(f'{name}_old_lower_case', encoder=encoder)
    yield Edited(folder, 'sentence_bert_config.json', do_lower_case=True, max_seq_length=20)
  yield Edited(Save('tokenizer_lower_case'), 'tokenizer_config.json', do_lower_case=True)
  changes = {'strip_accents': True, 'tokenize_chinese_chars': False}
  yield Edited(Save('tokenizer_accents'), 'tokenizer_config.json', **changes)
  yield Edited(Save('prefix', encoder=roberta), 'tokenizer_config.json', add_prefix_space=True)


def Main():
  parser = argparse.ArgumentParser(description=__doc__)
  parser.add_argument('out', type=pathlib.Path)
  parser.add_argument('folders', nargs='*', help='Models to record in place of the usual ones.')
  args = parser.parse_args()
  torch.manual_seed(0)
  args.out.mkdir(parents=True, exist_ok=True)
  names = args.folders or [*map(str, SaveSettings(args.out.absolute())), *PUBLISHED]
  vectors = {name: SentenceTransformer(name).encode(TEXTS).tolist() for name in names}
  (args.out / 'vectors.json').write_text(json.dumps({'texts': TEXTS, 'vectors': vectors}))


if __name__ == '__main__':
  Main()
