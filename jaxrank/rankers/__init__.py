"""The public rankers, each with its own rules, and the arguments and results that they share."""

import lazy_loader

# `jr.theory` is looked up here as an attribute, before anything has imported it.
__getattr__, _, _ = lazy_loader.attach(__name__, ["theory"])
