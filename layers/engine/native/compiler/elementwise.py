"""TensorFlow's elementwise ops as formulas. A parameter after `*` is the op's attribute of that name."""

import functools
import math
import operator
from collections.abc import Callable

from recurra.layers.engine.native.compiler.expressions import Expression, apply, where

SELU_SCALE = 1.0507009873554805
SELU_ALPHA = 1.6732632423543772
RELU6_CEILING = 6.0
MOST_MULTIPLIED_POWER = 8


def _primitive(name: str) -> Callable[..., Expression]:
    return lambda *arguments: apply(name, *arguments)


def _relu(x: Expression) -> Expression:
    return where(x < 0, 0, x)


def _power(x: Expression, exponent: Expression) -> Expression:
    for times in range(1, MOST_MULTIPLIED_POWER + 1):
        if exponent.is_constant(times):
            return functools.reduce(operator.mul, [x] * times)
    return apply("powf", x, exponent)


def _unless_zero(test: Expression, value: Expression) -> Expression:
    return where(apply("not_equal", test, 0), value, 0)


FORMULAS: dict[str, Callable[..., Expression]] = {
    "Add": operator.add,
    "AddV2": operator.add,
    "BiasAdd": operator.add,
    "AddN": lambda *terms: functools.reduce(operator.add, terms),
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Div": operator.truediv,
    "RealDiv": operator.truediv,
    "Neg": operator.neg,
    "MulNoNan": lambda x, y: _unless_zero(y, x * y),
    "DivNoNan": lambda x, y: _unless_zero(y, x / y),
    "Square": lambda x: x * x,
    "SquaredDifference": lambda x, y: (x - y) * (x - y),
    "Reciprocal": lambda x: 1 / x,
    "Rsqrt": lambda x: 1 / apply("sqrt", x),
    "Pow": _power,
    "Sign": lambda x: where(x > 0, 1, where(x < 0, -1, x)),
    "Abs": _primitive("fabs"),
    "Sqrt": _primitive("sqrt"),
    "Floor": _primitive("floor"),
    "Ceil": _primitive("ceil"),
    "Round": _primitive("rint"),
    "Rint": _primitive("rint"),
    "Maximum": _primitive("maximum"),
    "Minimum": _primitive("minimum"),
    "Exp": _primitive("exp"),
    **{name: _primitive(name.lower() + "f") for name in ("Log", "Log1p", "Expm1", "Erf", "Erfc")},
    **{name: _primitive(name.lower() + "f") for name in ("Sin", "Cos", "Tan", "Atan", "Sinh", "Cosh")},
    # Conditions
    "Less": operator.lt,
    "LessEqual": operator.le,
    "Greater": operator.gt,
    "GreaterEqual": operator.ge,
    "Equal": lambda x, y: 1 - apply("not_equal", x, y),
    "NotEqual": _primitive("not_equal"),
    "IsNan": lambda x: apply("not_equal", x, x),
    "IsInf": lambda x: apply("fabs", x) >= math.inf,
    "IsFinite": lambda x: apply("fabs", x) < math.inf,
    "LogicalNot": lambda x: where(x, 0, 1),
    "LogicalAnd": lambda x, y: where(x, y, 0),
    "LogicalOr": lambda x, y: where(x, 1, y),
    "SelectV2": where,
    # Activations
    "Tanh": _primitive("tanh"),
    "Sigmoid": _primitive("sigmoid"),
    "Relu": _relu,
    "Relu6": lambda x: where(x > RELU6_CEILING, RELU6_CEILING, _relu(x)),
    "LeakyRelu": lambda x, *, alpha: where(x > 0, x, x * alpha),
    "Elu": lambda x: where(x < 0, apply("exp", x) - 1, x),
    "Selu": lambda x: SELU_SCALE * where(x < 0, SELU_ALPHA * (apply("exp", x) - 1), x),
    "Softplus": lambda x: _relu(x) + apply("log1pf", apply("exp", -apply("fabs", x))),
    "Softsign": lambda x: x / (apply("fabs", x) + 1),
    # Derivatives, from an op's input x or its result y, and the result's gradient d
    "TanhGrad": lambda y, d: d * (1 - y * y),
    "SigmoidGrad": lambda y, d: d * (y * (1 - y)),
    "SqrtGrad": lambda y, d: d * 0.5 / y,
    "RsqrtGrad": lambda y, d: d * (-0.5 * y * y * y),
    "ReciprocalGrad": lambda y, d: -d * (y * y),
    "ReluGrad": lambda d, x: where(x > 0, d, 0),
    "Relu6Grad": lambda d, x: where(x > 0, where(x < RELU6_CEILING, d, 0), 0),
    "LeakyReluGrad": lambda d, x, *, alpha: where(x > 0, d, d * alpha),
    "EluGrad": lambda d, y: where(y < 0, d * (y + 1), d),
    "SeluGrad": lambda d, y: d * where(y < 0, y + SELU_SCALE * SELU_ALPHA, SELU_SCALE),
    "SoftplusGrad": lambda d, x: d * apply("sigmoid", x),
    "SoftsignGrad": lambda d, x: d / ((apply("fabs", x) + 1) * (apply("fabs", x) + 1)),
}
