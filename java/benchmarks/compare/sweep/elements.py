"""Operations on each element, and random draws."""

from collections.abc import Sequence
from dataclasses import replace

from .drawing import FLOATS, INTEGERS, NUMBERS, WIDE, Call, Draw, Operand
from .table import row


def unary(
    family: str, name: str, texts: str, dtypes: Sequence[str], low: float, high: float, smooth: bool
) -> None:
    """`texts` has the three expressions, between bars."""
    row(family, name)(lambda draw: Call(*texts.split("|"), [draw.array(dtypes, (), low, high)], smooth))


def function(name: str, texts: str = "", low: float = -4, high: float = 4) -> None:
    unary("functions", name, texts or f"a.{name}()|a.{name}()|np.{name}(a)", FLOATS, low, high, True)


def binary(
    family: str, name: str, texts: str, dtypes: Sequence[str], low: float = -1, smooth: bool = True
) -> None:
    @row(family, name)
    def _(draw: Draw) -> Call:
        a = draw.array(dtypes, (), low, 1 if low < 0 else 3)
        return Call(*texts.split("|"), [a, draw.partner(a)], smooth)


for name in ("exp", "sinh", "cosh", "tanh", "atan", "asinh"):
    function(name)
for name in ("sin", "cos", "tan"):
    function(name, low=-50, high=50)
for name in ("log", "log2", "log10", "sqrt", "acosh"):
    function(name, low=1.1, high=100)
for name in ("asin", "acos", "atanh"):
    function(name, low=-0.9, high=0.9)
function("cbrt", "a.cbrt()||np.cbrt(a)")
function("expm1", "Ops.expm1(a)|a.expm1()|np.expm1(a)")
function("log1p", "Ops.log1p(a)|a.log1p()|np.log1p(a)", low=-0.9)
function("rsqrt", "Ops.rsqrt(a)|a.rsqrt()|", low=0.1)
function("erf", "a.erf()|a.erf()|special.erf(a)")
function("erfinv", "a.erfinv()|a.erfinv()|special.erfinv(a)", -0.95, 0.95)
function("gammaln", "a.gammaln()|a.lgamma()|special.gammaln(a)", 0.1, 30)
function("cube", "a.pow(3)|a**3|a**3")
function("power", "a.pow(1.7)|a**1.7|a**1.7", low=0.1)
binary("functions", "pow", "a.pow(b)|a**b|a**b", FLOATS, 0.1)
binary("functions", "atan2", "a.atan2(b)|a.atan2(b)|np.atan2(a, b)", FLOATS)
binary("functions", "xlogy", "a.xlogy(b)|a.xlogy(b)|special.xlogy(a, b)", FLOATS, 0.1)
binary("functions", "logAddExp", "Ops.logAddExp(a, b)|a.logaddexp(b)|np.logaddexp(a, b)", FLOATS)

for name, texts in {
    "relu": "Activation.relu(a)|a.relu()|np.maximum(a, 0)",
    "sigmoid": "Activation.sigmoid(a)|a.sigmoid()|special.expit(a)",
    "gelu": "Activation.gelu(a)|F.gelu(a)|",
    "silu": "Activation.swish(a, 1)|F.silu(a)|",
    "softPlus": "Activation.softPlus(a)|F.softplus(a)|",
    "softSign": "Activation.softSign(a)|F.softsign(a)|",
    "leakyRelu": "Activation.leakyRelu(a, 0.1f)|F.leaky_relu(a, 0.1)|",
    "elu": "Activation.elu(a, 1)|F.elu(a)|",
    "selu": "Activation.selu(a)|F.selu(a)|",
    "hardSwish": "Ops.hardSwish(a)|F.hardswish(a)|",
}.items():
    unary("activations", name, texts, FLOATS, -4, 4, True)

for name, symbol in {"add": "+", "sub": "-", "mul": "*"}.items():
    binary("arithmetic", name, f"a.{name}(b)|a {symbol} b|a {symbol} b", NUMBERS)
for name in ("maximum", "minimum"):
    binary("arithmetic", name, f"a.{name}(b)|a.{name}(b)|np.{name}(a, b)", NUMBERS)
binary("arithmetic", "div", "a.div(b)|a / b|a / b", FLOATS, 0.1)
binary("arithmetic", "mod", "a.mod(b)|a % b|a % b", [*WIDE, *INTEGERS], 0.1)
binary("arithmetic", "floorDivide", "Ops.floorDivide(a, b)|a // b|a // b", [*WIDE, *INTEGERS], 0.1, False)
for name, texts in {
    "scale": "a.mul(3)|a * 3|a * 3",
    "neg": "a.neg()|-a|-a",
    "abs": "a.abs()|a.abs()|np.abs(a)",
    "square": "a.square()|a.square()|np.square(a)",
    "sign": "a.sign()|a.sign()|np.sign(a)",
    "clip": "a.clip(0, 2)|a.clamp(0, 2)|a.clip(0, 2)",
}.items():
    unary("arithmetic", name, texts, NUMBERS, -4, 4, True)
for name in ("floor", "ceil", "round", "trunc"):
    unary("arithmetic", name, f"a.{name}()|a.{name}()|np.{name}(a)", FLOATS, -9, 9, False)
unary("arithmetic", "reciprocal", "Ops.reciprocal(a)|a.reciprocal()|np.reciprocal(a)", FLOATS, 0.1, 4, True)

for name, symbol in {"eq": "==", "neq": "!=", "lt": "<", "gte": ">="}.items():
    binary("logic", name, f"a.{name}(b)|a {symbol} b|a {symbol} b", NUMBERS, smooth=False)
for name, symbol in {"And": "&", "Or": "__or__", "Xor": "^"}.items():
    peer = "a.__or__(b)" if name == "Or" else f"a {symbol} b"
    binary("logic", f"logical{name}", f"a.logical{name}(b)|{peer}|{peer}", ["bool"])
    binary("logic", f"bitwise{name}", f"Ops.bitwise{name}(a, b)|{peer}|{peer}", INTEGERS)
unary("logic", "leftShift", "Ops.leftShift(a, 3)|a << 3|a << 3", INTEGERS, -1, 1, False)
unary("logic", "isNaN", "a.isNaN()|a.isnan()|np.isnan(a)", FLOATS, -1, 1, False)
unary("logic", "isInfinite", "a.isInfinite()|a.isinf()|np.isinf(a)", FLOATS, -1, 1, False)
unary("logic", "nanToNum", "Ops.nanToNum(a, 0)|a.nan_to_num()|np.nan_to_num(a)", FLOATS, -1, 1, True)


@row("logic")
def where(draw: Draw) -> Call:
    a = draw.array(NUMBERS)
    return Call("Ops.where(c, a, b)", "a.where(c, b)", "np.where(c, a, b)", [a, a, replace(a, dtype="bool")])


def conversion(draw: Draw) -> Call:
    source, target = draw.sample(["float32", "float64", "float16", "bfloat16", "int32", "int64", "uint8"], 2)
    source, target = draw.choice([(source, "float32"), ("float32", target)])
    target = "float64" if source == target else target
    numpy = f"a.astype(np.{target})" * (target != "bfloat16")
    a = draw.laid_out(Operand(source, draw.shape(), 0, 100))
    return Call(f"a.toType(DataType.{target.upper()}, true)", f"a.to(torch.{target})", numpy, [a], False)


for name in ("toType", "toType2", "toType3"):
    row("logic", name)(conversion)


def drawn(name: str, java: str, torch: str, numpy: str, dtypes: Sequence[str] = WIDE) -> None:
    @row("random", name)
    def _(draw: Draw) -> Call:
        a = Operand(draw.choice(dtypes), draw.shape())
        return Call(f"a.getManager().{java}, a.getShape(), a.getDataType())", torch, numpy, [a], False, False)


drawn("uniform", "randomUniform(0, 1", "torch.rand_like(a)", "rng.random(a.shape, a.dtype)")
drawn("normal", "randomNormal(0, 1", "torch.randn_like(a)", "rng.standard_normal(a.shape, a.dtype)")
drawn(
    "integers",
    "randomInteger(0, 999",
    "torch.randint_like(a, 999)",
    "rng.integers(0, 999, a.shape, a.dtype)",
    INTEGERS,
)


@row("random")
def permutation(draw: Draw) -> Call:
    texts = f"a.getManager().randomPermutation({draw.count})", f"torch.randperm({draw.count}{draw.device})"
    return Call(*texts, f"rng.permutation({draw.count})", [Operand("int64", (1,))], False, False)


@row("random")
def dropout(draw: Draw) -> Call:
    return Call("Dropout.dropout(a, 0.1f, true)", "F.dropout(a, 0.1)", "", [draw.array()], is_checked=False)
