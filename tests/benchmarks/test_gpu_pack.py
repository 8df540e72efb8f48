"""The pack holds what the check reads, and keeps to its limit. No test downloads anything."""

import pytest

from benchmarks import gpu_check, gpu_pack


@pytest.fixture
def data(tmp_path, monkeypatch):
    def download(folder, python):
        folder.mkdir()
        (folder / "some.whl").write_bytes(bytes(100))

    monkeypatch.setattr(gpu_pack, "download", download)
    for name in (*gpu_pack.DATA_FILES, "medqa/unused.jsonl"):
        (tmp_path / "real" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "real" / name).write_bytes(bytes(10))
    return tmp_path / "real"


def files(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def test_a_pack_replaces_the_one_before(data, tmp_path):
    gpu_pack.write_pack(tmp_path / "pack", data, "3.11", 1000)
    assert gpu_pack.write_pack(tmp_path / "pack", data, "3.12", 1000) == 100 + 10 * len(gpu_pack.DATA_FILES)
    assert files(tmp_path / "pack") == {"wheels-3.12/some.whl", *(f"data/{name}" for name in gpu_pack.DATA_FILES)}


def test_a_pack_over_the_limit_is_refused(data, tmp_path):
    with pytest.raises(SystemExit, match="the checkout leaves"):
        gpu_pack.write_pack(tmp_path / "pack", data, "3.12", 150)
    assert not (tmp_path / "pack").exists()


def test_missing_data_is_named(data, tmp_path):
    (data / "ddb" / "ddb_relas.json").unlink()
    with pytest.raises(SystemExit, match=r"lacks ddb/ddb_relas\.json"):
        gpu_pack.write_pack(tmp_path / "pack", data, "3.12", 1000)


def test_the_check_reads_the_pack_unless_other_data_is_named(data, tmp_path, monkeypatch):
    pack, site = tmp_path / "pack", tmp_path / "site"
    monkeypatch.delenv("EGAT_DATA", raising=False)
    assert "EGAT_DATA" not in gpu_check.shared_environment(site, pack)
    gpu_pack.write_pack(pack, data, "3.12", 1000)
    assert gpu_check.shared_environment(site, pack)["EGAT_DATA"] == str(pack / "data")
    monkeypatch.setenv("EGAT_DATA", str(data))
    assert gpu_check.shared_environment(site, pack)["EGAT_DATA"] == str(data)
