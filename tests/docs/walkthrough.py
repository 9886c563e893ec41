"""The walkthrough's listings are exactly what its commands print."""

import os

import pytest

from tests.support.manual import read_examples
from tests.support.programs import BUILD, ROOT, get_command_output

EXAMPLES = read_examples("docs/walkthrough.md", "sh")


def test_each_command_has_a_listing():
    assert EXAMPLES
    assert all(example.expected_output for example in EXAMPLES)


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.code.strip())
def test_listing_is_current(example):
    environment = os.environ | {"PATH": f"{BUILD}:{os.environ['PATH']}"}
    output = get_command_output("sh", "-ec", example.code, cwd=ROOT, env=environment)
    assert output == example.expected_output
