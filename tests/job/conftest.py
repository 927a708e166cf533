import runpy

import pytest

from support import ROOT


@pytest.fixture(scope="session")
def collectives():
    return runpy.run_path(str(ROOT / "benchmarks/collectives.py"))


@pytest.fixture
def modelled(collectives, tmp_path):
    """Writes a run into a folder of its own. The model that it returns knows the truth."""

    def write(name="run", **scenario):
        model = collectives["Model"](collectives["Scenario"](**scenario))
        model.folder, model.late = tmp_path / name, model.address(model.culprit)
        model.folder.mkdir()
        model.files = model.write(model.folder)
        return model

    return write
