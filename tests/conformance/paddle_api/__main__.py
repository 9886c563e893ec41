"""Rewrites the fixture of ./dev test for this version of Paddle: one model of many rows."""

import shutil
from pathlib import Path

from tests.conformance.cases import save_fixture
from tests.conformance.legacy.case import IS_PADDLE_2, drop_call_stacks
from tests.conformance.paddle_api import FORMATS, GROUPS
from tests.conformance.paddle_api.rows import Group

FIXTURES = Path(__file__).parents[2] / "frontend" / "paddle" / "api"
# The fixture has the last row whose name starts with each of these.
JSON_PREFIXES = (
    "AdaptiveMaxPool2D Bilinear CTCLoss FractionalMaxPool2D Fold HSigmoidLoss KLDivLoss LPPool1D "
    "MaxUnPool2D NLLLoss RNNTLoss SpectralNorm Unfold bincount cummax cumprod diag_embed diagonal "
    "gather_tree inverse isclose kron repeat_interleave temporal_shift"
)
PDMODEL_PREFIXES = "BCEWithLogitsLoss MaxUnPool2D flatten2 isclose pad2d squeeze tril unbind"


def select_rows(prefixes):
    rows = [row for group in GROUPS.values() for row in group if FORMATS[0] in row.formats]
    return [[row for row in rows if row.name.startswith(prefix)][-1] for prefix in prefixes.split()]


directory = FIXTURES / ("pdmodel" if IS_PADDLE_2 else "json")
shutil.rmtree(directory, ignore_errors=True)
rows = select_rows(PDMODEL_PREFIXES if IS_PADDLE_2 else JSON_PREFIXES)
save_fixture(Group(rows, FORMATS[0]), directory)
if IS_PADDLE_2:
    drop_call_stacks(directory)
for unused in directory.glob("*.info"):
    unused.unlink()
