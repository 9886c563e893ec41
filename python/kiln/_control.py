"""Branches and loops, whose bodies are Python functions that are called once, while building.

If building one raises an exception, the program is as it was before the call.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from kiln._api import check_status, to_c
from kiln._native import ffi, lib
from kiln._program import Program
from kiln._values import Var


@contextmanager
def roll_back_on_error(program: Program) -> Iterator[None]:
    checkpoint = lib.kiln_create_checkpoint(program._handle)
    program._check_status()
    try:
        yield
    except BaseException:
        check_status(lib.kiln_restore_checkpoint(program._handle, checkpoint))
        raise


def cond(
    condition: Var, if_true: Callable[[], Sequence[Var]], if_false: Callable[[], Sequence[Var]]
) -> list[Var]:
    """Returns the values of the branch that a run takes. The two must match in type and rank."""
    program = condition.program
    with roll_back_on_error(program):
        lib.kiln_if(program._handle, condition._value)
        program._check_status()
        values = program._encode_vars(if_true())
        lib.kiln_else(program._handle, values, len(values))
        values = program._encode_vars(if_false())
        lib.kiln_end_if(program._handle, values, len(values))
        return program._decode_vars(values)


def while_loop(
    condition: Callable[..., Var],
    body: Callable[..., Sequence[Var]],
    values: Sequence[Var],
    varying: Sequence[Sequence[int]] | None = None,
) -> list[Var]:
    """Replaces the values with `body(*values)` while `condition(*values)` holds.

    `varying` lists, for each value, the axes whose sizes may change between iterations.
    """
    variables = [value for value in values if isinstance(value, Var)]
    program = (variables[0] if variables else build_condition(condition, values)).program
    with roll_back_on_error(program):
        initial_condition = build_condition(condition, values)
        carried = program._encode_vars(values)
        masks = [
            sum({1 << range(value.ndim)[axis] for axis in axes})
            for value, axes in zip(values, varying or [()] * len(values), strict=True)
        ]
        lib.kiln_while(
            program._handle,
            initial_condition._value,
            carried,
            len(carried),
            ffi.new("unsigned[]", masks),
        )
        values = body(*program._decode_vars(carried))
        carried = program._encode_vars(values)
        next_condition = build_condition(condition, values)
        lib.kiln_end_while(program._handle, next_condition._value, carried, len(carried))
        return program._decode_vars(carried)


def build_condition(condition: Callable[..., Var], values: Sequence[Var]) -> Var:
    result = condition(*values)
    if not isinstance(result, Var):
        raise TypeError(
            f"condition must return a Var, not {type(result).__name__}: create the initial values "
            "with Program.constant"
        )
    return result


def assert_all(condition: Var, message: str) -> None:
    """Fails a run that reaches this point with `message`, unless all of `condition` is true."""
    lib.kiln_assert_all(condition.program._handle, condition._value, to_c(message))
    condition.program._check_status()
