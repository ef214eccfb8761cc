"""Running one function on every device of a mesh."""

from collections.abc import Callable, Sequence

import jax
from jax import lax
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from jaxrank.base.tracing import PyTree


def as_auto_mesh(mesh: object) -> Mesh:
    """The same devices, with axes that put no sharding in the types of the caller's arrays."""
    if not isinstance(mesh, Mesh):
        raise ValueError(f"mesh must be a jax.sharding.Mesh, not {mesh!r:.80}")
    if AxisType.Explicit in jax.sharding.get_abstract_mesh().axis_types:
        raise ValueError(
            "mesh cannot be used under a jax.set_mesh with explicit axes; leave that context, or "
            "make its mesh with AxisType.Auto"
        )
    return Mesh(mesh.devices, mesh.axis_names, (AxisType.Auto,) * mesh.devices.ndim)


def split_over(mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec(mesh.axis_names))


def on_each_device(
    mesh: Mesh | None,
    function: Callable[..., PyTree],
    split: Sequence[PyTree],
    shared: Sequence[PyTree] = (),
    *,
    summed: bool = False,
) -> PyTree:
    """`function(*split, *shared)`, where each device sees its own rows of the `split` arrays.

    The devices' results are joined in the same way, or `summed`. With no mesh it is a plain call.
    """
    if mesh is None:
        return function(*split, *shared)

    def local(split: Sequence[PyTree], shared: Sequence[PyTree]) -> PyTree:
        result = function(*split, *shared)
        return lax.psum(result, mesh.axis_names) if summed else result

    parts, whole = split_over(mesh).spec, PartitionSpec()
    out_specs = whole if summed else parts
    return jax.shard_map(
        local, mesh=mesh, in_specs=(parts, whole), out_specs=out_specs, check_vma=False
    )(split, shared)
