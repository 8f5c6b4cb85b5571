from inplacefix.index.layout import site_folders


def test_an_environment_may_borrow_the_packages_of_another(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    own, other = (tmp_path.resolve() / name / "lib/python3.11/site-packages" for name in ("own", "other"))
    own.mkdir(parents=True)
    (own / "borrowed.pth").write_text(f"import os\n\n{other}\n{tmp_path / 'checkout'}\n")
    assert site_folders(tmp_path / "own/bin/python", tmp_path) == (own, other)
