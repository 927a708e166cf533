"""`json.detect_encoding` is not documented, so this pins what rdmascope needs of it."""

import json

import pytest

TEXT = "192.0.2.1 104 # µs\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_the_codec_that_it_names_gives_the_text_without_its_mark(encoding, mark):
    raw = (mark + TEXT).encode(encoding)
    assert raw.decode(json.detect_encoding(raw)) == TEXT


@pytest.mark.parametrize("raw", [b"", b"1", b"12", b"123", TEXT.encode("latin-1")])
def test_anything_else_is_taken_for_utf_8(raw):
    assert json.detect_encoding(raw) == "utf-8"
