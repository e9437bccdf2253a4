"""Turns a module into machine code in this process, by way of a cache on disk."""

import contextlib
import ctypes
import hashlib
import os
import tempfile
import threading
from pathlib import Path

import platformdirs
from llvmlite import binding

from recurra.layers.engine.native.machine.code import Code
from recurra.layers.engine.native.machine.host import host

CACHE_FOLDER = "RECURRA_CACHE_DIR"
compiling = threading.RLock()  # held by whoever builds code, or fills a table of it
_loaded: dict[str, dict[str, int]] = {}


def load(code: Code) -> dict[str, int]:
    """The addresses of the exported functions. They stay valid until the process ends."""
    source = str(code.module)
    key = hashlib.sha256(f"{binding.llvm_version_info} {host()} {source}".encode()).hexdigest()
    if key not in _loaded:
        _loaded[key] = _load(key, source, code.exports)
    return _loaded[key]


def _load(key: str, source: str, exports: list[str]) -> dict[str, int]:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    machine = binding.Target.from_default_triple().create_target_machine(
        host().name, host().features, opt=2, jit=True
    )
    compiled = _cached(key)
    if compiled is None:
        compiled = _compile(source, machine)
        _cache(key, compiled)
    engine = binding.create_mcjit_compiler(binding.parse_assembly(""), machine)
    engine.add_object_file(binding.ObjectFileRef.from_data(compiled))
    engine.finalize_object()
    addresses = {name: engine.get_function_address(name) for name in exports}
    engine.detach()  # TensorFlow and the workers may call the code even while Python shuts down
    return addresses


def share(addresses: dict[str, int]) -> None:
    """Lets later modules call these by name."""
    for name, address in addresses.items():
        binding.add_symbol(name, address)


def share_from(library: ctypes.CDLL, names: list[str]) -> None:
    share({name: ctypes.cast(library[name], ctypes.c_void_p).value or 0 for name in names})


def _compile(source: str, machine: binding.TargetMachine) -> bytes:
    module = binding.parse_assembly(source)
    module.triple = machine.triple
    module.data_layout = str(machine.target_data)
    module.verify()
    # The code is already in vectors and tiles, so LLVM's full pipeline would only take longer.
    passes = binding.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    passes.add_loop_rotate_pass()
    passes.add_simplify_cfg_pass()
    passes.run(module, binding.create_pass_builder(machine, binding.create_pipeline_tuning_options()))
    return machine.emit_object(module)


def _file(key: str) -> Path:
    return Path(os.environ.get(CACHE_FOLDER) or platformdirs.user_cache_dir("recurra")) / "native" / key


def _checksum(key: str, compiled: bytes) -> bytes:
    return hashlib.sha256(key.encode() + compiled).digest()


def _cached(key: str) -> bytes | None:
    try:
        contents = _file(key).read_bytes()
    except OSError:
        return None
    size = hashlib.sha256().digest_size
    checksum, compiled = contents[:size], contents[size:]
    return compiled if checksum == _checksum(key, compiled) else None


def _cache(key: str, compiled: bytes) -> None:
    """A cache that cannot be written only costs time."""
    file = _file(key)
    with contextlib.suppress(OSError):
        file.parent.mkdir(0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=file.parent) as folder:
            draft = Path(folder, key)
            draft.write_bytes(_checksum(key, compiled) + compiled)
            draft.replace(file)
