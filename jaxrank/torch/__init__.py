"""The rankers for PyTorch: tensors in, tensors out, and gradients through its autograd."""

from jaxrank.base.extras import need

need("torch", "jaxrank.torch")

from jaxrank.torch.appnp import APPNP  # noqa: E402
from jaxrank.torch.rankers import birank, katz, pagerank, propagate, solve  # noqa: E402

__all__ = ["APPNP", "birank", "katz", "pagerank", "propagate", "solve"]
