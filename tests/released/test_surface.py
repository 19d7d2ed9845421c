import pytest

from tests.released.surface import SNAPSHOT, surface


@pytest.mark.sqlite
async def test_the_public_names_are_as_recorded():
    recorded, found = set(SNAPSHOT.read_text(encoding="utf-8").splitlines()), set(await surface())
    assert sorted(recorded - found) == [], "programs may rely on these. Keep them working"
    assert sorted(found - recorded) == [], "if these are to be public, run `make docs`"
