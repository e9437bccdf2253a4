"""Turns a module into machine code in this process, by way of a cache on disk."""

import contextlib
import ctypes
import hashlib
import os
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path

import platformdirs
from llvmlite import binding

from recurra.layers.engine.native.machine.code import Code
from recurra.layers.engine.native.machine.host import host

CACHE_FOLDER = "RECURRA_CACHE_DIR"
compiling = threading.RLock()  # held by whoever builds code, or fills a table of it
_loaded: dict[str, dict[str, int]] = {}
_SOURCE = hashlib.sha256(
    b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py*"))))
).hexdigest()


def load(code: Code) -> dict[str, int]:
    """The addresses of the exported functions. They stay valid until the process ends."""
    return _load(str(code.module), lambda: code)


def load_library(name: str, write: Callable[[Code], None]) -> dict[str, int]:
    """Routines for later modules to call. They follow from this folder's source, so only a cold cache needs `write`."""

    def written() -> Code:
        code = Code()
        write(code)
        return code

    addresses = _load(name, written)
    share(addresses)
    return addresses


def share(addresses: dict[str, int]) -> None:
    """Lets later modules call these by name."""
    for name, address in addresses.items():
        binding.add_symbol(name, address)


def share_from(library: ctypes.CDLL, names: list[str]) -> None:
    share({name: ctypes.cast(library[name], ctypes.c_void_p).value or 0 for name in names})


def _load(identity: str, written: Callable[[], Code]) -> dict[str, int]:
    key = hashlib.sha256(f"{binding.llvm_version_info} {host()} {_SOURCE} {identity}".encode()).hexdigest()
    if key not in _loaded:
        binding.initialize_native_target()
        binding.initialize_native_asmprinter()
        target = binding.Target.from_default_triple()
        machine = target.create_target_machine(host().name, host().features, opt=2, jit=True)
        compiled = _cached(key)
        if compiled is None:
            compiled = _compile(written(), machine)
            _cache(key, compiled)
        exports, object_file = compiled.split(b"\n", 1)
        engine = binding.create_mcjit_compiler(binding.parse_assembly(""), machine)
        engine.add_object_file(binding.ObjectFileRef.from_data(object_file))
        engine.finalize_object()
        _loaded[key] = {name: engine.get_function_address(name) for name in exports.decode().split()}
        engine.detach()  # TensorFlow and the workers may call the code even while Python shuts down
    return _loaded[key]


def _compile(code: Code, machine: binding.TargetMachine) -> bytes:
    """A line of the exported names, and then an object file."""
    module = binding.parse_assembly(str(code.module))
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
    return " ".join(code.exports).encode() + b"\n" + machine.emit_object(module)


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
    checksum = contents[:size]
    compiled = contents[size:]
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
