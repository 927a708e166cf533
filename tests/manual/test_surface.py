import surface


def test_the_public_surface_is_exactly_what_was_promised():
    current, stored = surface.current(), surface.stored()
    assert stored - current == set(), "programs rely on these"
    assert current - stored == set(), "if these are meant to be public, run tests/surface.py"
