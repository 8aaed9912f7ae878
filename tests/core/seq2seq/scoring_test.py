"""BLEU and ROUGE in several scripts."""

import pytest
import sacrebleu

from zoo.core.seq2seq import scoring

CHINESE = ('今天的天气很好，我们去公园散步。', '今天的天气很好，我们去河边散步。')
JAPANESE = ('今日は天気がいいので公園へ行きます。', '今日は天気がいいので川へ行きます。')
KOREAN = ('오늘은 날씨가 좋아서 공원에 갑니다.', '오늘은 날씨가 좋아서 강에 갑니다.')
ENGLISH = ('We walk to the park in 東京 today.', 'We walk to the river in 東京 today.')


def _Scored(metric, *pairs):
  for pair in pairs:
    metric.Update(*pair)
  return metric.value


@pytest.mark.parametrize(
  ('pair', 'suited'), [(CHINESE, 'zh'), (JAPANESE, 'char'), (KOREAN, 'char'), (ENGLISH, '13a')]
)
def test_bleu_picks_its_tokenizer_or_says_how_to(pair, suited):
  for chosen, used in (('auto', suited), ('13a', '13a'), ('char', 'char')):
    metric = scoring.Bleu(chosen)
    assert _Scored(metric, pair) == sacrebleu.corpus_bleu(pair[1:], [pair[:1]], tokenize=used).score
    assert f'tok:{used}|' in metric.note
    assert (f'task.decode.bleu_tokenizer:{suited}' in metric.note) == (used == '13a' != suited)


@pytest.mark.parametrize(
  ('kind', 'wanted'), [('rouge1', 100), ('rouge2', 100 * 2 / 3), ('rougeL', 50)]
)
@pytest.mark.parametrize(
  'pair',
  [
    ('Dogs run, birds sing.', 'bird sings; dog running'),
    ('Собаки бегут, птицы поют.', 'птицы поют собаки бегут'),
    ('狗跑，鸟唱。', '鸟唱狗跑'),
  ],
  ids=['stemmed', 'russian', 'chinese'],
)
def test_rouge_is_the_mean_f_measure(kind, wanted, pair):
  assert _Scored(scoring.Rouge(kind), pair, (pair[0], '')) == pytest.approx(wanted / 2)
