"""Fixtures that run `dump` on a file given as bytes."""

import pytest


@pytest.fixture
def dump(cli, tmp_path):
    def run(raw, *args):
        (tmp_path / "input").write_bytes(raw)
        return cli("dump", tmp_path / "input", *args)

    return run


@pytest.fixture
def cells(dump):
    """For each packet of a sound file, the values of the fields that one string names."""

    def run(raw, fields, *args, warning=""):
        ran = dump(raw, *(f"-e{field}" for field in fields.split()), *args)
        assert ran.status == 0
        assert warning in ran.err if warning else ran.err == ""
        return [line.split("\t") for line in ran.lines]

    return run
