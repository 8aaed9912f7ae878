"""Folders for Transformers: what goes out comes back the same."""

import functools
import json

import numpy as np
import pytest
import safetensors.numpy
import tokenizers

from tests.core.exporting import tiny
from zoo import pretrained
from zoo.core import errors
from zoo.core.codec_task.engine import Engine
from zoo.core.config import tree
from zoo.core.exporting import export, hugging_face, peft
from zoo.core.nn import lora
from zoo.tasks.bert import classification, embedding, masked_lm, question_answering, tagging
from zoo.tasks.lm import rotary
from zoo.tasks.mt import recipes as mt

WRITE = functools.partial(hugging_face.Export, describe=pretrained.Describe, load=pretrained.Load)
DESIGNS = {
  'T5ForConditionalGeneration': lambda: tiny.T5(activation='GELU_APPROXIMATE_GLU', tied=False),
  'GPT2LMHeadModel': tiny.Gpt2,
  'LlamaForCausalLM': lambda: tiny.Llama(
    num_kv_heads=2, dim_per_head=12, tied=False, rope=rotary.YarnScaling.Params().Set(factor=2.0)
  ),
  'BertForSequenceClassification': lambda: tiny.Bert(classification.Classifier),
  'BertModel': lambda: tiny.Bert(embedding.Embedder).Set(pooling='max', normalize=True),
  'BertForQuestionAnswering': lambda: tiny.Bert(question_answering.QuestionAnswering),
  'RobertaForMaskedLM': lambda: tiny.Bert(masked_lm.MaskedLm, position_offset=1, num_segments=1),
  'DistilBertForTokenClassification': lambda: tiny.Bert(
    tagging.Tagger, num_segments=0, pooler_activation='RELU'
  ),
}


@pytest.mark.parametrize('name', DESIGNS)
@pytest.mark.slow
def test_import_then_export_gives_back_the_same_files(tmp_path, name):
  first, second = tmp_path / 'first', tmp_path / 'second'
  task = tiny.Build(DESIGNS[name](), tmp_path)
  export.Export(task, WRITE, first)
  twin = pretrained.Load(first)
  assert (twin.import_report.fresh, twin.import_report.ignored) == ([], [])
  for ours, theirs in zip(task.vars.Flatten(), twin.vars.Flatten(), strict=True):
    np.testing.assert_array_equal(ours, theirs)
  export.Export(twin, WRITE, second)
  assert json.loads((first / 'config.json').read_text())['architectures'] == [name]
  for file in ('config.json', 'model.safetensors'):
    assert (first / file).read_bytes() == (second / file).read_bytes()


def test_lora_is_merged(tmp_path):
  task = tiny.Build(lora.Apply(tiny.Gpt2(), rank=2, alpha=4.0), tmp_path)
  adapter, name = task.vars.lora, 'decoder__stack__layer_0__tr_fflayer__fflayer__fflayer_1__w'
  frozen = task.vars.decoder.stack.x_layers[0].fflayer.fflayer.fc[1].w.numpy()
  expected = frozen + 2 * adapter[f'{name}_a'].numpy() @ adapter[f'{name}_b'].numpy()
  export.Export(task, WRITE, tmp_path / 'out')
  tensors = safetensors.numpy.load_file(tmp_path / 'out/model.safetensors')
  np.testing.assert_allclose(tensors['transformer.h.0.mlp.c_proj.weight'], expected, atol=1e-6)
  records = tiny.Records(tiny.SENTENCES)
  assert Engine(pretrained.Load(tmp_path / 'out')).Score(records) == pytest.approx(
    Engine(task).Score(records), rel=1e-5
  )


@pytest.mark.parametrize('name', ['T5ForConditionalGeneration', 'BertModel'])
def test_adapters_of_other_families_go_out_and_come_back(tmp_path, name):
  export.Export(tiny.Build(DESIGNS[name](), tmp_path), WRITE, tmp_path / 'base')
  task = pretrained.Load(tmp_path / 'base', 'task.lora:Lora')
  for var in task.lora.vars.Flatten():
    var.assign(np.random.default_rng(0).normal(0, 0.2, var.shape))
  export.Export(task, peft.Writer(task, pretrained.Describe, pretrained.Load), tmp_path / 'out')
  for path, loaded in pretrained.Load(tmp_path / 'out').vars.FlattenItems():
    np.testing.assert_allclose(loaded, task.vars.GetItem(path), atol=1e-5)


@pytest.mark.parametrize(
  ('p', 'message'),
  [
    (tiny.Translation(), r'task\.encoder\.stack\.logit_bias_tpl'),
    (mt.Rnmt(vocab_size=60, num_layers=1, model_dim=4, num_heads=2), 'encoder-decoder .* is T5'),
    (tiny.T5(shared_bias=False), r'task\.encoder\.stack\.logit_bias_tpl'),
    (tiny.T5(tied=False, scale_output=True), r'task\.softmax\.input_scale is 0.25'),
    (
      tiny.Llama(activation='RELU'),
      r"tr_fflayer_tpl\.activation is 'RELU', but must be 'RELU_GLU'",
    ),
    (tiny.Gpt2(activation='TANH'), r"tr_fflayer_tpl\.activation is 'TANH'"),
    (tiny.Bert(tagging.Tagger, activation='TANH'), r"tr_fflayer_tpl\.activation is 'TANH'"),
  ],
  ids=range(7),
)
def test_a_refusal_names_the_param(tmp_path, p, message):
  with pytest.raises(errors.NotSupportedError, match=message):
    export.Export(tiny.Build(p, tmp_path), WRITE, tmp_path / 'out')


@pytest.mark.slow
@pytest.mark.parametrize('name', ['google-t5/t5-small', 'distilbert/distilgpt2'])
def test_released_tensors_come_back_unchanged(tmp_path, name):
  task = pretrained.Load(name)
  export.Export(task, WRITE, tmp_path / 'out')
  ours, theirs = (pretrained.Safetensors(pretrained.Source(x)) for x in (tmp_path / 'out', name))
  assert ours.shapes.keys() == theirs.shapes.keys() - set(task.import_report.ignored)
  assert all(np.array_equal(ours.Get(key), theirs.Get(key)) for key in ours.shapes)


def test_t5s_tokenizer_is_also_written_for_the_tokenizers_library(tmp_path):
  task, texts = tiny.Build(tiny.T5(), tmp_path), [*tiny.SENTENCES, 'A <extra_id_0> sings']
  converted = tokenizers.Tokenizer.from_buffer(pretrained.Describe(task).files['tokenizer.json'])
  expected = [[*ids, 1] for ids in task.codec.source_tokenizer.Encode(texts)]
  assert [each.ids for each in converted.encode_batch(texts)] == expected


def test_attending_in_blocks_is_no_difference_of_design():
  in_blocks = tree.SetEverywhere(tiny.Gpt2(), 'query_block_size', 4)
  hugging_face.RequireLike(in_blocks, tiny.Gpt2(), ['decoder'], 'GPT-2')
