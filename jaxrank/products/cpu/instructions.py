"""JAX's primitives in LLVM's assembly language, for those that sweeps use."""

ENTRY = "jaxrank_entry"  # Every piece of code is loaded by itself, under this one name.
TYPES = {"float32": "float", "float64": "double", "int32": "i32", "int64": "i64", "bool": "i1"}

# The instruction for each kind of first input: float, integer or boolean. {0}, {1} and {2} are the
# inputs, {type} is the type of the first, and {result} is that of the result.
INSTRUCTIONS: dict[str, dict[str, str]] = {
    # A product may fuse with a sum, as it may in XLA's own code.
    "add": {"f": "fadd contract {type} {0}, {1}", "i": "add {type} {0}, {1}"},
    "sub": {"f": "fsub contract {type} {0}, {1}", "i": "sub {type} {0}, {1}"},
    "mul": {"f": "fmul contract {type} {0}, {1}", "i": "mul {type} {0}, {1}"},
    "div": {"f": "fdiv {type} {0}, {1}"},
    "neg": {"f": "fneg {type} {0}"},
    "square": {"f": "fmul contract {type} {0}, {0}"},
    "abs": {"f": "call {type} @llvm.fabs({type} {0})"},
    "sqrt": {"f": "call {type} @llvm.sqrt({type} {0})"},
    "max": {"f": "call {type} @llvm.maximum({type} {0}, {type} {1})"},
    "min": {"f": "call {type} @llvm.minimum({type} {0}, {type} {1})"},
    "is_finite": {"f": "call {result} @llvm.is.fpclass({type} {0}, i32 504)"},
    "eq": {"f": "fcmp oeq {type} {0}, {1}", **dict.fromkeys("ib", "icmp eq {type} {0}, {1}")},
    "ne": {"f": "fcmp une {type} {0}, {1}", **dict.fromkeys("ib", "icmp ne {type} {0}, {1}")},
    **{
        name: {
            "f": f"fcmp o{name} {{type}} {{0}}, {{1}}",
            "i": f"icmp s{name} {{type}} {{0}}, {{1}}",
        }
        for name in ("lt", "le", "gt", "ge")
    },
    "and": dict.fromkeys("ib", "and {type} {0}, {1}"),
    "or": {"b": "or {type} {0}, {1}"},
    "not": {"b": "icmp eq {type} {0}, zeroinitializer"},
    "select_n": {"b": "select {type} {0}, {result} {2}, {result} {1}"},
    "bitcast_convert_type": dict.fromkeys("fi", "bitcast {type} {0} to {result}"),
    "to_f": {"b": "uitofp {type} {0} to {result}", "i": "sitofp {type} {0} to {result}"},
    "to_i": {"b": "zext {type} {0} to {result}"},
}

# How each reduction combines two values, and what it starts from.
REDUCTIONS = {
    "reduce_sum": ("add", "0.0"),
    "reduce_max": ("max", "0xFFF0000000000000"),  # It is −∞, as LLVM writes it.
    "reduce_min": ("min", "0x7FF0000000000000"),
}
