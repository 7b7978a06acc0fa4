"""What the table of arms says of a setting that an arm lacks."""

import pytest

from flowassay.present.setups import unset
from flowassay.records import Arm, Model

MODEL, CODE = Arm("a", Model("openai/m")), Arm("b", target={"function": "f.py:f"})


@pytest.mark.parametrize(
    ("arm", "setting", "said"),
    [
        (MODEL, "pdf", "whole file"),
        (MODEL, "contract", "all the checks"),
        (MODEL, "fallback", "on"),
        (MODEL, "max_tokens", "the default"),
        (MODEL, "function", "does not apply"),
        (MODEL, "reviewer", "none"),
        (CODE, "model", "does not apply"),
        (Arm("c", imported="x"), "reviewer", "not recorded"),
    ],
)
def test_a_default_does_not_read_as_none(arm, setting, said):
    assert unset(arm, setting) == said
