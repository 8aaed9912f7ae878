"""Our layers inside Keras 3 models. Nothing else imports Keras."""
