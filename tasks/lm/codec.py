"""Documents, and prompts with their answers, as batches for a language model."""

import functools
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np
import numpy.typing as npt

from zoo.core import data, errors, hyperparams
from zoo.core.config import checks
from zoo.core.data import messages
from zoo.core.data.special_tokens import Templated
from zoo.core.graph import schema
from zoo.core.nested_map import NestedMap
from zoo.tasks.lm import chat, corpus

# Of a document, this many tokens prompt the sample that the decoder job shows.
_SAMPLE_PROMPT = 12


class _Sequence(NamedTuple):
  """A record's tokens: the `context` is given, and the `targets`, which spell `text`, learned.

  In a chat, the context may start with an `earlier` sequence, whose targets are learned too.
  """

  context: list[int]
  targets: list[int]
  text: str
  is_pair: bool
  earlier: '_Sequence | None' = None

  @property
  def turns(self) -> list['_Sequence']:
    turns = [self]
    while (earlier := turns[-1].earlier) is not None:
      turns.append(earlier)
    return turns


class TextCodec(data.Codec):
  """Encodes documents, prompts and chats for a language model.

  A record is a document, or a prompt and its answer. In a chat, a prompt may be several turns. Of
  turns that are plain texts, only the last is an answer. Of messages, all the assistant's are.

  A batch to learn from or score has [B, T] `ids`, `labels`, `weights`, `paddings`, `segment_ids`
  and `segment_pos`, and [B] `num_bytes`. Only training packs several examples into a row. A batch
  to decode has `prompt.{ids,paddings}`, padded on the left.
  """

  TARGET_FIELDS = ('ids',)

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('tokenizer', data.Characters.Params(), 'The params of the tokenizer.')
    p.Define(
      'row_length',
      256,
      'The number of tokens in a training row, if the model has that many positions.',
      validator=checks.POSITIVE_INT,
    )
    p.Define(
      'max_positions',
      None,
      'The context length: the most tokens that the model reads at once; None for row_length.',
      validator=checks.POSITIVE_INT,
    )
    p.Define('start_prompts', True, 'Puts BOS before prompts, as before documents.')
    p.Define('separator', '', 'Text to put after each prompt, unless there is a chat template.')
    p.Define(
      'chat_template', '', 'A Jinja template that turns `messages` into a prompt; empty for none.'
    )
    p.Define('chat_variables', {}, 'Further variables of the chat template, such as date_string.')
    p.Define('system_prompt', '', 'The system message that starts each chat; empty for none.')
    p.Define('other_eos_ids', [], 'Further ids that end an output, as EOS does.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    self.tokenizer = self._CreateAsset('tokenizer', p.tokenizer)
    self.max_positions = p.max_positions or p.row_length
    self.row_length = min(p.row_length, self.max_positions)
    if p.system_prompt and not p.chat_template:
      raise errors.BadValueError('task.codec.system_prompt needs a task.codec.chat_template.')
    self._chat = chat.ChatTemplate(p.chat_template, p.system_prompt) if p.chat_template else None

  @property
  def length_fields(self) -> tuple[str, ...]:
    return ('ids',)

  @property
  def eos_ids(self) -> list[int]:
    return [self.tokenizer.special.eos, *self.params.other_eos_ids]

  @property
  def _is_chat(self) -> bool:
    return self._chat is not None

  def BatchSchema(self) -> schema.Schema:
    ids = data.Field(np.int32, [None])
    return {
      'ids': ids,
      'labels': ids,
      'weights': data.Field(np.float32, [None]),
      'paddings': schema.PADDINGS,
      'segment_ids': data.Field(np.int32, [None]),
      'segment_pos': data.Field(np.int32, [None]),
      'num_bytes': data.Field(np.float32),
      # A prompt is padded on the left, so nothing may lengthen it at its end.
      'prompt.ids': data.Field(np.int32, [None], time_axis=None),
      'prompt.paddings': data.Field(np.float32, [None], time_axis=None),
      'reference': data.Field(str),
    }

  def TokenFields(self) -> dict[str, data.Tokenizer]:
    return {'ids': self.tokenizer}

  def Prepare(self, training: data.TrainingData) -> None:
    self.tokenizer.Prepare(training, lambda record: [*record.fields, self.params.separator])

  def Encode(
    self, records: Sequence[data.Record], purpose: data.Purpose
  ) -> list[list[data.Example] | data.Dropped]:
    if purpose is data.Purpose.PREDICT:
      prompts = self._Prompts(records, must_fit=True)
      return [[self._ToPredict(*each)] for each in zip(records, prompts, strict=True)]
    sequences = self._Sequences(records)
    if purpose is data.Purpose.TRAIN:
      return list(map(self._ToTrain, sequences))
    for record, own in zip(records, sequences, strict=True):
      if any(each.is_pair and _Length(each) > self.max_positions for each in own):
        what = f"Pairs longer than the model's {self.max_positions:,} positions, scored in pieces"
        data.Note(what, record.place, warn=True)
    return [[x for each in own for x in self._ToEvaluate(each)] for own in sequences]

  def Collate(self, examples: Sequence[data.Example], rng: np.random.Generator | None) -> NestedMap:
    pad = self.tokenizer.special.pad
    if 'labels' not in examples[0]:
      return NestedMap(prompt=data.Pad([each['ids'] for each in examples], pad, left=True))
    lengths = [len(each['ids']) for each in examples]
    rows = FillRows(lengths, 0 if rng is None else self.row_length)

    def Joined(values: Sequence[npt.ArrayLike], pad_id: int = 0) -> NestedMap:
      joined = [np.concatenate([values[i] for i in row]) for row in rows]
      return data.Pad(joined, pad_id)  # type: ignore[arg-type]

    batch = Joined([each['ids'] for each in examples], pad)
    batch.labels = Joined([each['labels'] for each in examples], pad).ids
    batch.weights = Joined([each['weights'] for each in examples]).ids.astype(np.float32)
    batch.segment_ids = Joined([[i] * length for i, length in enumerate(lengths, 1)]).ids
    batch.segment_pos = Joined([range(length) for length in lengths]).ids
    batch.num_bytes = np.array(
      [sum(examples[i]['num_bytes'][0] for i in row) for row in rows], np.float32
    )
    if 'prompt' in examples[0]:
      batch.prompt = data.Pad([each['prompt'] for each in examples], pad, left=True)
      batch.reference = np.array([each['reference'] for each in examples], object)
    return batch

  @classmethod
  def _UsualCorpus(cls, is_table: bool) -> hyperparams.Params:
    if is_table:
      return corpus.Chats.Params()
    return corpus.PlainText.Params()

  def SampleRecords(self) -> list[data.Record]:
    texts = [
      ('A dog runs.',),
      ('Two small birds sit on a wall.',),
      ('Who is there?', 'Only me.'),
      ('The children play by the river.',),
    ]
    return [data.Record(fields, 'sample', i) for i, fields in enumerate(texts, 1)]

  def PromptText(self, record: data.Record) -> str:
    """What the model reads before it answers a record whose fields are all prompt."""
    return self._Filled(record, record.fields)

  def _Filled(self, record: data.Record, texts: Sequence[str]) -> str:
    """The prompt, with `texts` in the places of the record's fields."""
    count, role = len(texts), messages.Role(texts[-1]) if texts else None
    if role and role != messages.USER:
      raise errors.BadValueError(
        f"{record.place}, needs a message of the user's to answer, not one of the {role}'s."
      )
    if not role and (count % 2 == 0 or (count > 1 and not self._chat)):
      allowed = "an odd number, the user's turn last" if self._chat else 'one, outside a chat'
      raise errors.BadValueError(
        f'{record.place}, has {count} texts as its prompt, but needs {allowed}. On one line, a tab '
        'separates a prompt from its answer.'
      )
    if not (self._chat or role):
      return texts[0] + self.params.separator
    return self._Rendered(record, texts)

  def _Rendered(self, record: data.Record, texts: Sequence[str]) -> str:
    if not self._chat:
      raise errors.BadValueError(
        f'{record.place}, holds messages, which need a task.codec.chat_template. Use a chat model, '
        'or set one.'
      )
    pieces, special = self.tokenizer.pieces, self.tokenizer.special
    variables = {'bos_token': pieces[special.bos], 'eos_token': pieces[special.eos]}
    return self._chat.Render(texts, record.place, **variables | self.params.chat_variables)

  def OutputText(self, ids: Sequence[int]) -> str:
    """The text of generated tokens."""
    ends = self.eos_ids
    text = self.tokenizer.Decode([*self.lead_in, *(i for i in ids if i not in ends)])
    return text.removeprefix(self.tokenizer.Decode(self.lead_in))

  @functools.cached_property
  def lead_in(self) -> list[int]:
    """Tokens to decode before a continuation, as some tokenizers drop a text's first space."""
    return [] if self._chat or self.params.separator else self.tokenizer.Encode(['a'])[0]

  @property
  def starts_prompts(self) -> bool:
    """A chat template writes its own BOS."""
    return self.params.start_prompts and not self._chat

  def _Prompts(self, records: Sequence[data.Record], must_fit: bool = False) -> list[list[int]]:
    """With `must_fit`, a huge prompt is refused before all of it is encoded."""
    start, texts = [self.tokenizer.special.bos], []
    for record in records:
      texts.append(Templated(self._Filled(record, self._Quoted(record))))
      if must_fit and self.tokenizer.IsFarLonger(texts[-1], self.max_positions):
        raise self._TooLong(record, f'over {2 * self.max_positions:,}')
    encoded = self.tokenizer.Encode(texts)
    return [start + ids if self.starts_prompts or not ids else ids for ids in encoded]

  def _Quoted(self, record: data.Record) -> list[str]:
    """The fields of a prompt or a chat, in the form that may go into a template."""
    quoted = []
    for text in record.fields:
      role, safe = messages.Role(text), self.tokenizer.Quote(text, self._is_chat)
      quoted.append(messages.New(role, safe) if role else safe)
    return quoted

  def _Sequences(self, records: Sequence[data.Record]) -> list[list[_Sequence]]:
    """Those of each record. Only a chat of messages may have several."""
    plain = iter(self._OfTexts([x for x in records if not messages.Role(x.fields[0])]))
    return [self._OfChat(x) if messages.Role(x.fields[0]) else [next(plain)] for x in records]

  def _OfChat(self, record: data.Record) -> list[_Sequence]:
    """Each of the assistant's turns, after the very tokens that would prompt it.

    Turns share a sequence unless the template rewrites earlier ones, as some do with reasoning.
    """
    turns = self._Quoted(record)
    answers = [i for i, x in enumerate(turns) if i and messages.Role(x) == messages.ASSISTANT]
    if not answers:
      raise errors.BadValueError(f"{record.place}, has no answer: a message of the assistant's.")
    sequences: list[_Sequence] = []
    for i in answers:
      context, targets = self._Turn(record, turns[: i + 1])
      before = sequences[-1].context + sequences[-1].targets if sequences else None
      earlier = sequences.pop() if before and context[: len(before)] == before else None
      sequences.append(_Sequence(context, targets, str(record.fields[i]), True, earlier))
    return sequences

  def _Turn(self, record: data.Record, turns: Sequence[str]) -> tuple[list[int], list[int]]:
    """The tokens that prompt the last turn, and its own up to the one that ends an output."""
    prompt, whole = self._Filled(record, turns[:-1]), self._Rendered(record, turns)
    answer = whole.removeprefix(prompt) if whole.startswith(prompt) else turns[-1]
    context, joined, apart = self.tokenizer.Encode(list(map(Templated, (prompt, whole, answer))))
    targets = joined[len(context) :] if joined[: len(context)] == context else apart
    end = next((i for i, token in enumerate(targets) if token in self.eos_ids), None)
    special = self.tokenizer.special
    return context or [special.bos], [*targets, special.eos] if end is None else targets[: end + 1]

  def _OfTexts(self, records: Sequence[data.Record]) -> list[_Sequence]:
    special, texts = self.tokenizer.special, [record.fields[-1] for record in records]
    asked = [each._replace(fields=each.fields[:-1]) for each in records if len(each.fields) > 1]
    prompts = iter(self._Prompts(asked))
    quoted = [
      Templated(self.tokenizer.Quote(text, bool(self._chat) and len(record.fields) > 1))
      for record, text in zip(records, texts, strict=True)
    ]
    sequences = []
    for record, text, ids in zip(records, texts, self.tokenizer.Encode(quoted), strict=True):
      is_pair = len(record.fields) > 1
      targets = ids if isinstance(text, corpus.Passage) else [*ids, special.eos]
      sequences.append(
        _Sequence(next(prompts) if is_pair else [special.bos], targets, text, is_pair)
      )
    return sequences

  def _ToPredict(self, record: data.Record, ids: list[int]) -> data.Example:
    if len(ids) > self.max_positions:
      raise self._TooLong(record, f'{len(ids):,}')
    return {'ids': ids}

  def _TooLong(self, record: data.Record, count: str) -> errors.TooLongError:
    return errors.TooLongError(
      f'{record.place}, makes a prompt of {count} tokens, but the model reads at most '
      f'{self.max_positions:,}. Shorten it.'
    )

  def _ToTrain(self, sequences: Sequence[_Sequence]) -> list[data.Example] | data.Dropped:
    pairs = [each for each in sequences if each.is_pair]
    if not all(turn.text.strip() for each in pairs for turn in each.turns):
      return data.Dropped('with an empty answer')
    if any(_Length(each) > self.row_length for each in pairs):
      return data.Dropped(f'pairs longer than task.codec.row_length ({self.row_length} tokens)')
    return [window for each in sequences for window in _Windows(each, self.row_length)]

  def _ToEvaluate(self, sequence: _Sequence) -> list[data.Example]:
    if sequence.is_pair and _Length(sequence) <= self.max_positions:
      (whole,) = _Windows(sequence, self.max_positions)
      return [whole | {'prompt': sequence.context, 'reference': sequence.text}]
    windows = _Windows(sequence, self.max_positions if sequence.is_pair else self.row_length)
    return [each | {'prompt': each['ids'][:_SAMPLE_PROMPT], 'reference': ''} for each in windows]


def FillRows(lengths: Iterable[int], width: int) -> list[list[int]]:
  """The examples of each row, in order. A row is closed when the next one does not fit."""
  rows: list[list[int]] = []
  room = 0
  for i, length in enumerate(lengths):
    if length > room:
      rows.append([])
      room = width
    rows[-1].append(i)
    room -= length
  return rows


def _Length(sequence: _Sequence) -> int:
  """The positions that it takes. The last token is predicted but never read."""
  return len(sequence.context) + len(sequence.targets) - 1


def _Windows(sequence: _Sequence, width: int) -> list[data.Example]:
  """Consecutive pieces, which between them predict each target once and share out its bytes."""
  tokens = sequence.context + sequence.targets
  weights, turns = [0] * _Length(sequence), sequence.turns
  for turn in turns:
    weights[len(turn.context) - 1 : _Length(turn)] = [1] * len(turn.targets)
  bytes_per_target = sum(len(turn.text.encode()) for turn in turns) / max(sum(weights), 1)
  spans = [(i, min(i + width, len(weights))) for i in range(0, len(weights), width)]
  return [
    {
      'ids': tokens[start:stop],
      'labels': tokens[start + 1 : stop + 1],
      'weights': np.array(weights[start:stop], np.uint8),
      'num_bytes': np.array([count * bytes_per_target], np.float32),
    }
    for start, stop in spans
    if (count := sum(weights[start:stop]))
  ]
