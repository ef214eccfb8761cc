"""Letting `jax.export` write out functions that take or return our types."""

import json
from typing import TypeVar

from jax import export

from jaxrank.base.plain import from_json, to_json

Class = TypeVar("Class", bound=type)


def exportable(cls: Class) -> Class:
    """Register a pytree's class. Exported programs hold its name, so that must not change."""
    name = f"jaxrank.{cls.__name__}"
    if issubclass(cls, tuple):
        export.register_namedtuple_serialization(cls, serialized_name=name)
    else:
        export.register_pytree_node_serialization(
            cls,
            serialized_name=name,
            serialize_auxdata=lambda static: json.dumps(to_json(static)).encode(),
            deserialize_auxdata=lambda text: from_json(json.loads(text)),
        )
    return cls
