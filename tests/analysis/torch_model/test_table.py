import json

from tools.generate_table import build, render

from inplacefix.analysis.torch_model.table import TABLE_PATH


def test_the_table_is_what_the_installed_torch_does():
    probed, shipped = json.loads(render(build())), json.loads(TABLE_PATH.read_text())
    assert probed["operations"] == shipped["operations"]
    assert probed["forms"] == shipped["forms"]
    assert (probed["writers"], probed["layers"]) == (shipped["writers"], shipped["layers"])
