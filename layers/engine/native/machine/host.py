"""What the CPU that runs this process can do."""

import functools
import os
from dataclasses import dataclass

from llvmlite import binding

DISABLED_FEATURES = "RECURRA_DISABLE_CPU_FEATURES"


@dataclass(frozen=True)
class Host:
    name: str
    features: str  # as LLVM spells them
    lanes: int  # floats in a vector register
    registers: int
    multiplies_bfloat16: bool


@functools.cache
def host() -> Host:
    """The environment may switch features off, each with all whose names it begins: `avx512`."""
    disabled = tuple(os.environ.get(DISABLED_FEATURES, "").lower().replace(",", " ").split())
    has = {name: on and not name.startswith(disabled) for name, on in binding.get_host_cpu_features().items()}
    # Those that are off come last, or one that is on would bring back what it builds on.
    features = ",".join(("+" if has[name] else "-") + name for name in sorted(has, key=lambda n: not has[n]))
    if has.get("avx512f"):
        lanes = 16
        registers = 32
    elif has.get("avx"):
        lanes = 8
        registers = 16
    else:
        lanes = 4
        registers = 16 if has.get("sse2") else 32
    multiplies_bfloat16 = lanes == 16 and bool(has.get("avx512bf16"))
    return Host(binding.get_host_cpu_name(), features, lanes, registers, multiplies_bfloat16)
