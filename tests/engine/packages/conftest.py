import pytest


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("KT_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("KT_CONFIG_DIR", str(tmp_path / "theirs"))
    monkeypatch.delenv("KT_MARKETPLACE_SOURCES", raising=False)
    monkeypatch.delenv("KT_MARKETPLACE_CACHE_TTL", raising=False)
    monkeypatch.chdir(tmp_path)
    return tmp_path / "home"
