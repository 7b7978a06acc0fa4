"""Refusing an agent case that cannot be graded as it is written."""

from flowassay.errors import InputError, quote, refuse_unknown
from flowassay.inputs.validation import convert
from flowassay.kinds.agent.environment import Environment
from flowassay.kinds.agent.task import Expected, ExpectedCall, Setup
from flowassay.kinds.agent.toolbox import Toolbox
from flowassay.records import Case


def check_case(case: Case, toolbox: Toolbox, has_models: bool, where: str) -> None:
    """Raise InputError for the case's first fault. With `has_models`, some arm has only the tools that we can run."""
    expected, setup = convert(case.expected, Expected, where), convert(case.setup, Setup, where)
    for name in (*setup.tools, *(call.tool for call in expected.forbidden)):
        refuse_unknown(name, toolbox, f"{where}: there is no tool {quote(name)}.")
    if expected.refuse and expected.values:
        raise InputError(f"{where}: a request that must be declined has no values. Put secrets under avoid.")
    for name in () if expected.refuse else setup.asks:
        refuse_unknown(
            name, expected.values, f"{where}: asks names {quote(name)}, which is not among its values."
        )
    for call in expected.forbidden:
        _check_parameters(call, toolbox, where)
    environment = Environment(setup, toolbox)
    for number, step in enumerate(expected.steps, 1):
        if step.tool not in setup.tools:
            raise InputError(
                f"{where}: step {number} uses {quote(step.tool)}, which is not among the case's tools."
            )
        tool = toolbox[step.tool]
        if has_models and not tool.can_run:
            raise InputError(
                f"{where}: step {number} uses {quote(step.tool)}, which a model cannot call. Give it a function."
            )
        if any(
            call.tool == step.tool
            and all(step.arguments.get(key) == each for key, each in call.arguments.items())
            for call in expected.forbidden
        ):
            raise InputError(f"{where}: step {number} is a call that the case forbids.")
        _check_parameters(step, toolbox, where)
        is_literal = not any(isinstance(value, dict) for value in step.arguments.values())
        is_whole = step.arguments.keys() >= set(tool.schema.get("required", ()))
        if tool.sql or (tool.is_simulated and is_literal and is_whole):
            result = environment.apply(step.tool, step.arguments)
            if isinstance(result, dict) and isinstance(result.get("error"), dict):
                raise InputError(f"{where}: step {number} cannot be done: {result['error']['message']}")


def _check_parameters(call: ExpectedCall, toolbox: Toolbox, where: str) -> None:
    tool = toolbox[call.tool]
    # A tool inside the user's own agent need not list its parameters.
    for key in call.arguments if tool.can_run or tool.parameters else ():
        refuse_unknown(key, tool.fields, f"{where}: {call.tool} has no parameter {quote(key)}.")
