site_name: paramzoo
strict: true
theme:
  name: readthedocs
  highlightjs: false
validation:
  omitted_files: warn
  anchors: warn
nav:
  - index.md
  - tutorial.md
  - Using it:
      - trainer.md
      - data.md
      - evaluating.md
      - resuming.md
      - sweeps.md
      - scaling.md
      - export.md
      - serving.md
      - keras.md
      - notebooks.md
      - speed.md
  - Models:
      - catalog.md
      - translation.md
      - pretrained.md
      - t5.md
      - bart.md
      - bert.md
      - language_models.md
      - images.md
      - speech.md
      - pretrained_speech.md
      - distillation.md
      - multitask.md
  - Extending it:
      - models.md
      - layers.md
      - families.md
      - testing.md
      - porting.md
      - architecture.md
      - reference.md
