"""Sixteen numbers at a time, for kernels.

A `Lanes` value is an LLVM vector, which becomes AVX-512, AVX2 or NEON registers. Operators work
lane by lane, and a scalar operand takes the lanes' type. There is no `+=`. Each function's body is
its definition, and runs when the JIT is off; its decorator gives the instructions that replace it.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from streameval.aliases import Array
from streameval.compiled.jit import Function

LANES = 16
ALL_LANES = (1 << LANES) - 1  # as `bits` gives them
NOUGHT = -0.0  # for `maximum`: with a plain zero, LLVM compares and masks, in two steps
Lanes: TypeAlias = Any
_INDEX = ir.IntType(32)
_FOLDS = 8, 4, 2, 1


class _Vector(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: _Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, LANES))


class _Call:
    """One call being compiled: its argument values and types, and a builder to emit with."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.context, self.builder, self.values = context, builder, values
        self.types, self.result = signature.args, signature.return_type

    def vector(self, position: int, dtype: Any) -> Any:
        """An argument as a vector; a scalar is cast and repeated."""
        value, kind = self.values[position], self.types[position]
        if isinstance(kind, _Vector):
            return value
        value = self.context.cast(self.builder, value, kind, dtype)
        empty = ir.Constant(ir.VectorType(value.type, LANES), None)
        return self.shuffle(self.builder.insert_element(empty, value, _INDEX(0)), [0] * LANES)

    def shuffle(self, vector: Any, picks: list[int]) -> Any:
        order = ir.Constant(ir.VectorType(_INDEX, LANES), picks)
        return self.builder.shuffle_vector(vector, vector, order)

    def address(self) -> Any:
        """Where `array[start]` lies, for the first two arguments, as a pointer to a vector."""
        array = self.context.make_array(self.types[0])(self.context, self.builder, self.values[0])
        start = self.context.cast(self.builder, self.values[1], self.types[1], types.intp)
        vector = self.context.get_value_type(_Vector(self.types[0].dtype))
        return self.builder.bitcast(self.builder.gep(array.data, [start]), vector.as_pointer())

    def compare(self, symbol: str, a: Any, b: Any, dtype: Any) -> Any:
        if isinstance(dtype, types.Float):
            return self.builder.fcmp_ordered(symbol, a, b)
        emit = self.builder.icmp_signed if dtype.signed else self.builder.icmp_unsigned
        return emit(symbol, a, b)

    def shift(self, instruction: str, a: Any, by: Any, dtype: Any) -> Any:
        """LLVM leaves a shift by the whole width or more undefined; numpy shifts every bit out."""
        builder, last = self.builder, ir.Constant(by.type, [dtype.bitwidth - 1] * LANES)
        is_within = builder.icmp_unsigned("<=", by, last)
        if instruction == "lshr" and dtype.signed:
            return builder.ashr(a, builder.select(is_within, by, last))
        shifted = getattr(builder, instruction)(a, by)
        return builder.select(is_within, shifted, ir.Constant(a.type, None))


def _element(*kinds: Any) -> Any:
    """The one element type among the vectors in `kinds`, or None."""
    found = {kind.dtype for kind in kinds if isinstance(kind, _Vector)}
    return found.pop() if len(found) == 1 else None


def _common(a: Any, b: Any) -> Any:
    return _element(a, b) and _Vector(_element(a, b))


def _held_in(array: Any) -> Any:
    """Not masks: a vector has a bit for each lane, where an array has a byte."""
    return _Vector(array.dtype) if isinstance(array.dtype, types.Number) else None


def _of_floats(value: Any) -> Any:
    return value if isinstance(_element(value), types.Float) else None


def _compiles_to(
    typer: Callable[..., Any], emit: Callable[[_Call], Any], *patterns: tuple[Any, ...]
) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        type_callable(function)(lambda _: typer)
        for pattern in patterns or [(types.VarArg(types.Any),)]:
            lower_builtin(function, *pattern)(lambda *call: emit(_Call(*call)))
        return function

    return register


def _define_operator(name: str, on_floats: str, on_integers: str, on_masks: str) -> None:
    """Give an operator its instruction for each kind of lane. Without one it does not compile."""

    def instruction(dtype: Any) -> str:
        by_kind = {types.Float: on_floats, types.Integer: on_integers, types.Boolean: on_masks}
        return by_kind.get(type(dtype), "")

    def typer(a: Any, b: Any) -> Any:
        if not (chosen := instruction(_element(a, b))):
            return None
        return _common(a, b) if chosen.isidentifier() else _Vector(types.boolean)

    def emit(call: _Call) -> Any:
        dtype = _element(*call.types)
        a, b, chosen = call.vector(0, dtype), call.vector(1, dtype), instruction(dtype)
        if not chosen.isidentifier():
            return call.compare(chosen, a, b, dtype)
        if chosen in ("shl", "lshr"):
            return call.shift(chosen, a, b, dtype)
        return getattr(call.builder, chosen)(a, b)

    operands = (_Vector, _Vector), (_Vector, types.Number), (types.Number, _Vector)
    _compiles_to(typer, emit, *operands)(getattr(operator, f"__{name}__"))


OPERATORS = {
    "add": ("fadd", "add", ""),
    "sub": ("fsub", "sub", ""),
    "mul": ("fmul", "mul", ""),
    "truediv": ("fdiv", "", ""),
    "and": ("", "and_", "and_"),
    "or": ("", "or_", "or_"),
    "xor": ("", "xor", "xor"),
    "lshift": ("", "shl", ""),
    "rshift": ("", "lshr", ""),
    "lt": ("<", "<", ""),
    "le": ("<=", "<=", ""),
    "eq": ("==", "==", ""),
    "gt": (">", ">", ""),
    "ge": (">=", ">=", ""),
}
for _name, _instructions in OPERATORS.items():
    _define_operator(_name, *_instructions)


def _emit_store(call: _Call) -> Any:
    call.builder.store(call.vector(2, call.types[0].dtype), call.address(), align=1)
    return call.context.get_dummy_value()


def _emit_load_points(call: _Call) -> Any:
    builder, first = call.builder, call.address()
    whole = ir.VectorType(first.type.pointee.element, 3 * LANES)
    numbers = builder.load(builder.bitcast(first, whole.as_pointer()), align=1)
    axes = [call.shuffle(numbers, list(range(axis, 3 * LANES, 3))) for axis in range(3)]
    return call.context.make_tuple(builder, call.result, axes)


def _emit_convert(call: _Call) -> Any:
    source, target, builder = call.types[0].dtype, call.result.dtype, call.builder
    grows = target.bitwidth > getattr(source, "bitwidth", 1)
    is_signed = getattr(source, "signed", False)
    if isinstance(source, types.Float) and isinstance(target, types.Float):
        emit = builder.fpext if grows else builder.fptrunc
    elif isinstance(source, types.Float):
        emit = builder.fptosi if target.signed else builder.fptoui
    elif isinstance(target, types.Float):
        emit = builder.sitofp if is_signed else builder.uitofp
    elif grows:
        emit = builder.sext if is_signed else builder.zext
    else:
        emit = builder.trunc  # llvmlite emits nothing between types of one width
    return emit(call.values[0], call.context.get_value_type(call.result))


def _emit_where(call: _Call) -> Any:
    dtype = call.result.dtype
    return call.builder.select(call.values[0], call.vector(1, dtype), call.vector(2, dtype))


def _emit_pick(symbol: str) -> Callable[[_Call], Any]:
    def emit(call: _Call) -> Any:
        a, b = (call.vector(position, call.result.dtype) for position in (0, 1))
        return call.builder.select(call.compare(symbol, a, b, call.result.dtype), a, b)

    return emit


def _emit_fold(symbol: str) -> Callable[[_Call], Any]:
    def emit(call: _Call) -> Any:
        a = call.values[0]
        for step in _FOLDS:
            b = call.shuffle(a, [lane ^ step for lane in range(LANES)])
            a = call.builder.select(call.compare(symbol, a, b, call.result), a, b)
        return call.builder.extract_element(a, _INDEX(0))

    return emit


def _emit_math(name: str) -> Callable[[_Call], Any]:
    def emit(call: _Call) -> Any:
        kind = call.values[0].type
        symbol = f"llvm.{name}.v{LANES}f{call.result.dtype.bitwidth}"
        module = call.builder.module
        values = [call.vector(position, call.result.dtype) for position in range(len(call.values))]
        shape = ir.FunctionType(kind, [kind] * len(values))
        return call.builder.call(cgutils.get_or_insert_function(module, shape, symbol), values)

    return emit


def _emit_bits(call: _Call) -> Any:
    packed = call.builder.bitcast(call.values[0], ir.IntType(LANES))
    return call.builder.zext(packed, ir.IntType(64))


def _emit_first_lane(call: _Call) -> Any:
    packed = call.context.cast(call.builder, call.values[0], call.types[0], types.int64)
    return call.builder.cttz(packed, ir.IntType(1)(0))  # the flag keeps it defined for 0


@_compiles_to(
    lambda array, start: _held_in(array),
    lambda call: call.builder.load(call.address(), align=1),
)
def load(array: Array, start: Any) -> Lanes:
    """`array` is contiguous, and must extend a whole vector past `start`."""
    return array[start : start + LANES].reshape(LANES).copy()


@_compiles_to(
    lambda array, start: _held_in(array) and types.UniTuple(_held_in(array), 3), _emit_load_points
)
def load_points(array: Array, start: Any) -> tuple[Lanes, Lanes, Lanes]:
    """The x, y and z of sixteen points that lie one after another in a flat array."""
    x, y, z = array[start : start + 3 * LANES].reshape(LANES, 3).T.copy()
    return x, y, z


@_compiles_to(
    lambda array, start, value: _common(_held_in(array), value) and types.none, _emit_store
)
def store(array: Array, start: Any, value: Lanes) -> None:
    array[start : start + LANES].reshape(LANES)[:] = value


@_compiles_to(lambda value: _Vector(value), lambda call: call.vector(0, call.result.dtype))
def repeat(value: Any) -> Lanes:
    return np.full(LANES, value)


@_compiles_to(lambda value, dtype: _Vector(dtype.dtype), _emit_convert)
def convert(value: Lanes, dtype: Any) -> Lanes:
    """A float that becomes an integer must fit it, in every lane: else each processor has its own
    answer. Before AVX-512, floats become `uint32` more quickly by way of `int32`."""
    if value.dtype.kind == "f" and np.dtype(dtype).kind != "f":
        limits, numbers = np.iinfo(dtype), value.tolist()
        assert all(limits.min - 1 < each < limits.max + 1 for each in numbers), numbers
    return value.astype(dtype)


@_compiles_to(lambda mask, a, b: _common(a, b), _emit_where)
def where(mask: Lanes, a: Lanes, b: Lanes) -> Lanes:
    return np.where(mask, a, b)


@_compiles_to(_common, _emit_pick("<"))
def minimum(a: Lanes, b: Lanes) -> Lanes:
    """`b` where either is NaN."""
    return np.where(a < b, a, b)


@_compiles_to(_common, _emit_pick(">"))
def maximum(a: Lanes, b: Lanes) -> Lanes:
    """`b` where either is NaN."""
    return np.where(a > b, a, b)


@_compiles_to(lambda value: value.dtype, _emit_fold("<"))
def smallest(value: Lanes) -> Any:
    """Of no use if a lane is NaN, though the same on every processor."""
    return _folded(value, minimum)


@_compiles_to(lambda value: value.dtype, _emit_fold(">"))
def largest(value: Lanes) -> Any:
    return _folded(value, maximum)


def _folded(value: Lanes, pick: Callable[[Lanes, Lanes], Lanes]) -> Any:
    for step in _FOLDS:
        value = pick(value[:step], value[step:])
    return value[0]


@_compiles_to(_of_floats, _emit_math("sqrt"))
def sqrt(value: Lanes) -> Lanes:
    return np.sqrt(value)


@_compiles_to(_of_floats, _emit_math("floor"))
def floor(value: Lanes) -> Lanes:
    return np.floor(value)


@_compiles_to(_of_floats, _emit_math("fabs"))
def magnitude(value: Lanes) -> Lanes:
    return np.abs(value)


@_compiles_to(lambda a, b, c: _of_floats(_common(a, c)), _emit_math("fmuladd"))
def rough_multiply_add(a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    """Rounded once or twice, as suits the processor. So it serves bounds, and never a score."""
    return a * b + c


@_compiles_to(lambda mask: types.int64, _emit_bits)
def bits(mask: Lanes) -> int:
    """Bit `i` is set where lane `i` is true."""
    return int(mask @ (1 << np.arange(LANES)))


@_compiles_to(lambda packed: types.int64, _emit_first_lane)
def first_lane(packed: int) -> int:
    """The lowest set bit of what `bits` returned, or 64. `packed &= packed - 1` moves on."""
    return int(packed & -packed).bit_length() - 1 if packed else 64
