"""BERT and its relatives: one encoder, the tasks on top of it, and their importer."""
