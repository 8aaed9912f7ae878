"""BLEU and ROUGE, with words split as suits the script of the references."""

import re
import statistics
import unicodedata
from collections.abc import Sequence

import sacrebleu

from zoo.core import errors, metrics

ROUGE_KINDS = ('rouge1', 'rouge2', 'rougeL')
_HAN = '\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff'
_KANA = '\u3040-\u30ff'
_HANGUL = '\u1100-\u11ff\uac00-\ud7af'
_WORD = re.compile(rf'[{_HAN}{_KANA}]|[^\s{_HAN}{_KANA}]+')
# Chinese text often holds Latin names, each of which has many letters.
_LEAST_CJK_SHARE = 0.2


class Bleu(metrics.CorpusMetric):
  """sacreBLEU's BLEU. Its note has the signature, and says if the tokenizer is a poor fit."""

  def __init__(self, tokenizer: str) -> None:
    super().__init__(self._Score)
    self._tokenizer, self._note = tokenizer, ''

  @property
  def note(self) -> str:
    return self._note

  def _Score(self, references: list[str], hypotheses: list[str]) -> float:
    suited = BleuTokenizer(references)
    used = suited if self._tokenizer == 'auto' else self._tokenizer
    scorer = sacrebleu.BLEU(tokenize=used, force=True)
    score = scorer.corpus_score(hypotheses, [references]).score
    self._note = f'sacreBLEU signature: {scorer.get_signature()}'
    if suited != '13a' and used in ('13a', 'intl'):
      self._note += (
        f'. The references are Chinese, Japanese or Korean, whose words {used} does not split, so '
        f'this score is too low. Set task.decode.bleu_tokenizer:{suited}.'
      )
    return score


class Rouge(metrics.CorpusMetric):
  """The mean F-measure of one kind of ROUGE, from 0 to 100, by Google's `rouge-score`."""

  def __init__(self, kind: str) -> None:
    super().__init__(self._Score)
    self._kind = kind
    self._library = errors.ImportExtra('rouge_score.rouge_scorer', 'pretrained')

  def _Score(self, references: list[str], hypotheses: list[str]) -> float:
    # The library's own tokenizer, which published figures use, keeps only a to z and digits.
    if _Share('a-zA-Z', references) > 0.5:
      words = self._library.tokenizers.DefaultTokenizer(use_stemmer=True)
    else:
      words = _WordsOfAnyScript()
    scorer = self._library.RougeScorer([self._kind], tokenizer=words)
    scores = map(scorer.score, references, hypotheses)
    return 100 * statistics.fmean(each[self._kind].fmeasure for each in scores)


class _WordsOfAnyScript:
  """A tokenizer for `rouge-score`. Each Chinese or Japanese character counts as a word."""

  def tokenize(self, text: str) -> list[str]:
    kept = (c if unicodedata.category(c)[0] in 'LMN' else ' ' for c in text.lower())
    return _WORD.findall(''.join(kept))


def BleuTokenizer(references: Sequence[str]) -> str:
  """Japanese and Korean get characters, as sacreBLEU's tokenizers for them need dictionaries."""
  cjk = _Share(_HAN + _KANA + _HANGUL, references)
  if cjk < _LEAST_CJK_SHARE:
    return '13a'
  return 'zh' if _Share(_HAN, references) > 0.9 * cjk else 'char'


def _Share(characters: str, texts: Sequence[str]) -> float:
  """The share of the texts' letters that are in a regex's class of characters."""
  letters = ''.join(filter(str.isalpha, ''.join(texts)))
  return len(re.findall(f'[{characters}]', letters)) / max(len(letters), 1)
