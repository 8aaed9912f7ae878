site_name: paramzoo
strict: true
theme:
  name: readthedocs
  highlightjs: false
validation:
  omitted_files: warn
  anchors: warn
not_in_nav: reference/*
nav:
  - Get started:
      - Installation and overview: index.md
      - tutorial.md
      - glossary.md
  - Train on your data:
      - classifying.md
      - bert.md
      - translation.md
      - language_models.md
      - images.md
      - speech.md
      - data.md
  - Start from a pretrained model:
      - pretrained.md
      - t5.md
      - bart.md
      - pretrained_speech.md
  - Use and evaluate a model:
      - decoding.md
      - evaluating.md
      - notebooks.md
      - keras.md
  - Control training:
      - trainer.md
      - resuming.md
      - sweeps.md
      - devices.md
      - scaling.md
      - speed.md
      - distillation.md
      - multitask.md
  - Deploy:
      - export.md
      - serving.md
  - Write your own:
      - models.md
      - layers.md
      - families.md
      - testing.md
      - porting.md
  - Look something up:
      - catalog.md
      - reference.md
      - architecture.md
