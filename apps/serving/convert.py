"""Turns a `step` signature into a LiteRT file with built-in ops only."""

import logging
import re
import tempfile
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from tensorflow.lite.python.convert_phase import ConverterError
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from recurra.apps.errors import UserError
from recurra.apps.serving.arrays import Arrays
from recurra.apps.serving.load import Export, describe
from recurra.apps.serving.streaming import export_step
from recurra.apps.serving.warmup import read_warmup

logger = logging.getLogger("recurra")

STEP_SIGNATURES = ("step_ids", "step")  # in order of preference
TRIAL_STEPS = 8
FLOAT_TOLERANCE = 1e-3
INT8_TOLERANCE = 0.25
LEAST_QUANTISED_WEIGHTS = 1024


def convert(model_dir: Path | str, out: Path | str, int8: bool = False) -> Path:
    """Writes an export's step, for one stream at a time, once LiteRT's interpreter has agreed with it.

    The file's signature keeps the export's input and output names. `int8` quantises the weights alone.
    """
    interpreter_class = _interpreter_class()
    export = Export(model_dir)
    out = Path(out)
    signature = _numeric_step(export)
    content = _to_flatbuffer(export, signature, int8)
    interpreter = interpreter_class(model_content=content)
    if any(op["op_name"] == "WHILE" for op in interpreter._get_ops_details()):
        raise UserError(f"{model_dir}: its step has a loop in it, and a LiteRT step is written without any.")

    difference = _largest_difference(export, signature, interpreter.get_signature_runner())
    if not difference <= (INT8_TOLERANCE if int8 else FLOAT_TOLERANCE):
        advice = " Convert it without int8." if int8 else ""
        raise UserError(
            f"{model_dir}: in LiteRT its outputs are off by {difference:.1%} of their size.{advice}"
        )
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=out.parent) as scratch:
            Path(scratch, "model").write_bytes(content)
            Path(scratch, "model").replace(out)
    except OSError as error:
        raise UserError(f"{out}: cannot be written. {error.strerror}.") from error
    if int8 and not any(tensor["dtype"] == np.int8 for tensor in interpreter.get_tensor_details()):
        logger.warning(
            f"Nothing was quantised, as no matrix has the {LEAST_QUANTISED_WEIGHTS:,} weights that LiteRT asks for. "
            "The file is in float32."
        )
    logger.info("Wrote %s (%d kB), within %.2f%% of the export.", out, len(content) // 1000, 100 * difference)
    return out


def convert_model(model: keras.Model, out: Path | str, int8: bool = False) -> Path:
    """`convert` for a model that `step_function` accepts: (input, state) -> (output, state)."""
    with tempfile.TemporaryDirectory() as scratch:
        return convert(export_step(model, scratch), out, int8)


def _interpreter_class() -> Any:
    try:
        from ai_edge_litert.interpreter import Interpreter
    except ImportError as error:
        raise UserError(
            "Converting needs LiteRT's interpreter. Install Recurra with its `edge` extra."
        ) from error
    return Interpreter


def _numeric_step(export: Export) -> str:
    for name in STEP_SIGNATURES:
        signature = export.signatures.get(name)
        if signature and all(
            spec.dtype != tf.string for spec in (*signature.inputs.values(), *signature.outputs.values())
        ):
            return name
    raise UserError(
        f"{export.path}: the model has no numeric step signature. Only one-directional models have one, "
        "such as those from `recurra tag train --one-way`."
    )


def _to_flatbuffer(export: Export, signature: str, int8: bool) -> bytes:
    loaded = tf.saved_model.load(str(export.path))
    # Freezing leaves behind the lookup tables and weights of the other signatures.
    frozen = convert_variables_to_constants_v2(loaded.signatures[signature])
    inputs = export.signatures[signature].inputs
    outputs = export.signatures[signature].outputs

    @tf.function(autograph=False)
    def step(**tensors: tf.Tensor) -> dict[str, tf.Tensor]:
        return dict(zip(outputs, frozen(**tensors), strict=True))

    specs = {name: tf.TensorSpec([1, *spec.shape[1:]], spec.dtype, name) for name, spec in inputs.items()}
    with tempfile.TemporaryDirectory() as scratch:
        tf.saved_model.save(tf.Module(), scratch, {signature: step.get_concrete_function(**specs)})
        converter = tf.lite.TFLiteConverter.from_saved_model(scratch, [signature])
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS]
        converter.optimizations = [tf.lite.Optimize.DEFAULT] if int8 else []
        try:
            return converter.convert()
        except ConverterError as error:
            ops = ", ".join(sorted(set(re.findall(r"'tf\.(\w+)' op", str(error))))) or describe(error)
            raise UserError(
                f"{export.path}: LiteRT lacks these ops, or lacks them for this dtype: {ops}"
            ) from error


def _largest_difference(export: Export, signature: str, runner: Any) -> float:
    """How far LiteRT strays over a few steps on the warm-up request, relative to each output's size."""
    example = dict(read_warmup(export.path)).get(signature)
    if example is None or "state" not in example:
        raise UserError(
            f"{export.path}: expected a warm-up request for `{signature}`, with a `state`, to check by."
        )
    ours: Arrays = {"state": example["state"][:1]}
    theirs = ours
    differences = []
    for t in range(TRIAL_STEPS):
        inputs = {name: array[[t % len(array)]] for name, array in example.items()}
        ours = export.run(signature, **inputs | {"state": ours["state"]})
        theirs = runner(**inputs | {"state": theirs["state"]})
        floats = (name for name, array in ours.items() if array.dtype.kind == "f")
        differences += [
            np.abs(theirs[name] - ours[name]).max() / (np.abs(ours[name]).max() or 1) for name in floats
        ]
    return float(np.max(differences))
