"""Machine code for the kernels: compiled once, kept on disk, and loaded without Numba.

Numba's own cache needs Numba to be imported, which takes longer than most solves, and it would run
a file that has been damaged.
"""

import hashlib
import inspect
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path

import llvmlite
from llvmlite import binding as llvm

from jaxrank.base.atomic import whole_file
from jaxrank.base.caches import cache_folder
from jaxrank.products.cpu.instructions import ENTRY

DIGEST_SIZE = hashlib.sha256().digest_size


@cache
def address_of(module: str, maker: str, variant: tuple[Hashable, ...] = ()) -> int:
    """The C function that `maker(*variant)` gives, in a module of this folder."""
    key = hashlib.sha256(f"{_setting()} {module} {maker} {variant}".encode()).digest()
    path = cache_folder("kernels") / f"{maker}-{key[:16].hex()}"
    with suppress(OSError):
        stored = path.read_bytes()
        digest, code = stored[:DIGEST_SIZE], stored[DIGEST_SIZE:]
        if digest == hashlib.sha256(key + code).digest():
            return _loaded(code)
    code = _compiled(getattr(import_module(f"{__package__}.{module}"), maker)(*variant))
    # If nothing can be written, each process compiles for itself.
    with suppress(OSError):
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        with whole_file(path) as file:
            file.write(hashlib.sha256(key + code).digest() + code)
    return _loaded(code)


def bound(function: int, *last: int) -> int:
    """A C function of one argument, which calls `function` with that and then with `last`."""
    arguments = "".join(f", i64 {x}" for x in last)
    module = llvm.parse_assembly(f"""
        define i64 @{ENTRY}(i64 %first) {{
            %result = call i64 inttoptr (i64 {function} to ptr)(i64 %first{arguments})
            ret i64 %result
        }}""")
    return _loaded(_machine().emit_object(module))


def _compiled(function: str | Callable[..., int]) -> bytes:
    """From LLVM's assembly language, or from Python by way of Numba."""
    if isinstance(function, str):
        return _machine().emit_object(llvm.parse_assembly(function))
    import numba

    words = [numba.int64] * len(inspect.signature(function).parameters)
    compiled = numba.cfunc(numba.int64(*words), error_model="numpy")(function)
    code = llvm.parse_assembly(compiled.inspect_llvm())
    # Numba's wrapper reports exceptions through its own library, which will not be loaded. The
    # kernels raise none, so that is dropped with all else that the entry does not reach.
    for member in (*code.functions, *code.global_variables):
        if member.name == compiled.native_name:
            member.name = ENTRY
        elif not member.is_declaration:
            member.linkage = "internal"
    passes = llvm.create_pass_builder(_machine(), llvm.create_pipeline_tuning_options(2))
    passes.getModulePassManager().run(code, passes)
    return _machine().emit_object(code)


def _loaded(code: bytes) -> int:
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    address = engine.get_function_address(ENTRY)
    # A thread may still be in this code while Python exits, so it is never unloaded.
    engine.detach()
    return address


def _machine() -> llvm.TargetMachine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(*_processor(), opt=3, jit=True)


@cache
def _processor() -> tuple[str, str]:
    return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


@cache
def _setting() -> str:
    """All that the code depends on. Machines with other processors may share a home folder."""
    sources = [path.read_text("utf-8") for path in sorted(Path(__file__).parent.glob("*.py"))]
    setting = llvmlite.__version__, llvm.get_process_triple(), _processor(), sources
    return hashlib.sha256(repr(setting).encode()).hexdigest()
