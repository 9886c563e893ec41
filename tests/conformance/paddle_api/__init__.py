"""All of paddle.nn's layers, and Paddle's tensor functions, from JSON and from .pdmodel."""

from functools import partial

from paddle import nn

from tests.conformance.cases import check_case
from tests.conformance.legacy.case import IS_PADDLE_2
from tests.conformance.paddle_api import functions, layers
from tests.conformance.paddle_api.rows import Format, Group

GROUPS = {**layers.GROUPS, **functions.GROUPS}
FORMATS = [Format.PDMODEL_2] if IS_PADDLE_2 else [Format.JSON, Format.PDMODEL_3]


def create_group(name, file_format):
    return Group([row for row in GROUPS[name] if file_format in row.formats], file_format)


def check_all_layers_have_rows():
    """Another name for a class that has a row needs none."""
    names = {row.name for rows in layers.GROUPS.values() for row in rows} | layers.CONTAINERS
    covered = {getattr(nn, name, None) for name in names}
    classes = {name: getattr(nn, name) for name in nn.__all__}
    classes = {
        name: each
        for name, each in classes.items()
        if isinstance(each, type) and issubclass(each, nn.Layer)
    }
    missing = sorted(name for name, each in classes.items() if each not in covered)
    assert not missing, f"these layers have no row: {missing}"
    return f"{len(set(classes.values()))} layers"


def list_checks():
    yield f"Paddle API, {FORMATS[0].value}: every layer has a row", check_all_layers_have_rows
    for file_format in FORMATS:
        for name in GROUPS:
            group = create_group(name, file_format)
            if group.rows:
                yield f"Paddle API, {file_format.value}: {name}", partial(check_case, group)
