import pytest

from rdmascope.layout import Field, Header
from rdmascope.wire.places import PLACES


def test_every_header_covers_each_of_its_bits_once():
    for header in {place.header for place in PLACES}:
        header.check()


@pytest.mark.parametrize(("at", "bits", "fault"), [(3, 5, "overlaps"), (5, 3, "no field at bit 4"), (4, 5, "outside")])
def test_a_wrong_declaration_is_refused(at, bits, fault):
    with pytest.raises(ValueError, match=fault):
        Header("test", "Test", 1, "", (Field("a", 0, 4, ""), Field("b", at, bits, ""))).check()
