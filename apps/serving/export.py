"""Publishes functions as the next version of a SavedModel, or publishes nothing."""

import os
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from filelock import FileLock

from recurra.apps.errors import UserError
from recurra.apps.serving import rules
from recurra.apps.serving.folders import METADATA_FILE, next_version, write_metadata
from recurra.apps.serving.load import Export, describe
from recurra.apps.serving.warmup import write_warmup
from recurra.apps.text.encoders.transformer import ENCODER_SCOPE

STAGING = ".unpublished"
LOCK = ".publish.lock"


@dataclass(frozen=True)
class Endpoint:
    """One signature of an export.

    Attributes:
        function: Takes keyword tensors and returns a dict of tensors, each row depending on that row of the
            inputs alone. The variables, lookup tables and constants that it uses are saved with it. It is
            traced without AutoGraph, so it branches and loops with `tf.cond` and `tf.while_loop`. Beside an
            output named `length`, outputs whose second axis varies count as padded to that length.
        inputs: The spec of each keyword.
        example: A typical request, which becomes the warm-up request.
    """

    function: Callable[..., Mapping[str, tf.Tensor]]
    inputs: dict[str, tf.TensorSpec]
    example: dict[str, np.ndarray]


def publish(
    out: Path, endpoints: Mapping[str, Endpoint], metadata: dict[str, Any], check: Callable[[Export], None]
) -> Path:
    """Writes `out/N`, for the next N, and returns that folder.

    The export gets its number only once it has kept the rules, answered its examples, passed `check` (which
    raises to reject it) and reached the disk. `metadata` must be JSON; its `app` is what `Export` checks.
    `check` may add to it.
    """
    signatures = {name: _trace(name, endpoint) for name, endpoint in endpoints.items()}
    staging = out / STAGING
    try:
        out.mkdir(parents=True, exist_ok=True)
        with FileLock(out / LOCK):
            shutil.rmtree(staging, ignore_errors=True)  # a killed run may have left it
            try:
                _write(staging, signatures, endpoints, metadata)
                _verify(staging, endpoints, check)
                write_metadata(staging, metadata)
                for path in (*staging.rglob("*"), staging):
                    _sync(path)
                version = staging.rename(out / str(next_version(out)))
            finally:
                shutil.rmtree(staging, ignore_errors=True)
            _sync(out)
    except OSError as error:
        raise UserError(f"{out}: the model could not be written. {describe(error)}") from error
    return version


def _trace(signature: str, endpoint: Endpoint) -> Any:
    def serve(**inputs: tf.Tensor) -> dict[str, tf.Tensor]:
        outputs = dict(endpoint.function(**inputs))
        rules.check_batch_first(signature, outputs)
        return outputs

    rules.check_batch_first(signature, endpoint.inputs)
    specs = {name: tf.TensorSpec(spec.shape, spec.dtype, name) for name, spec in endpoint.inputs.items()}
    with tf.device("CPU"):  # The layers then pick their core ops. The graph itself names no device.
        return tf.function(serve, autograph=False).get_concrete_function(**specs)


def _captured_resources(signatures: Mapping[str, Any]) -> list[Any]:
    """The variables and tables behind the functions' handles, once each.

    Saving these rather than the layers leaves out optimizer slots, and traces no layer a second time.
    """
    captures = (tensor for function in signatures.values() for tensor in function.captured_inputs)
    owners = (tensor._parent_trackable() for tensor in captures if tensor.dtype == tf.resource)
    return list({id(owner): owner for owner in owners}.values())


def _is_encoders(resource: Any) -> bool:
    return isinstance(resource, tf.Variable) and resource.name.startswith(ENCODER_SCOPE)


def _write(
    folder: Path, signatures: Mapping[str, Any], endpoints: Mapping[str, Endpoint], metadata: dict[str, Any]
) -> None:
    root = tf.Module()
    resources = _captured_resources(signatures)
    # Apart, so that `--from` can tell the network's weights from those of its encoder.
    root.resources = [resource for resource in resources if not _is_encoders(resource)]
    setattr(root, ENCODER_SCOPE, list(filter(_is_encoders, resources)))
    requests = {
        signature: {
            name: tf.make_tensor_proto(
                np.asarray(endpoint.example[name], spec.dtype.as_numpy_dtype), spec.dtype
            )
            for name, spec in endpoint.inputs.items()
        }
        for signature, endpoint in endpoints.items()
    }
    (folder / METADATA_FILE).parent.mkdir(parents=True)
    write_metadata(folder, metadata)
    try:
        write_warmup(folder, requests)
        options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
        tf.saved_model.save(root, str(folder), dict(signatures), options)
    except tf.errors.OpError as error:  # how TensorFlow reports a full disk
        raise OSError(describe(error)) from error


def _verify(folder: Path, endpoints: Mapping[str, Endpoint], check: Callable[[Export], None]) -> None:
    rules.check_core_ops(folder)
    export = Export(folder)
    for signature, endpoint in endpoints.items():
        # TensorFlow Serving refuses a model whose warm-up request fails.
        rules.check_rows(signature, endpoint.example, export.run(signature, **endpoint.example))
    check(export)


def _sync(path: Path) -> None:
    if os.name != "posix":  # Windows can sync neither a folder nor a file opened for reading
        return
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
