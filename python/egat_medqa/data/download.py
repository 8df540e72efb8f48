"""MedQA and QA-GNN's knowledge graph, fetched once into the cache."""

import zipfile
from pathlib import Path
from typing import NamedTuple

import pooch

from ..errors import InputError
from ..storage import cached_folder


class Source(NamedTuple):
    url: str
    files: dict[str, str]
    """SHA-256 by path. The paths lie below `url`, or inside it where it is a zip archive."""


# The authors publish MedQA on Google Drive, which has no stable address for programs; BigBio mirrors their archive.
MEDQA_SOURCE = Source(
    "https://huggingface.co/datasets/bigbio/med_qa/resolve/main/data_clean.zip",
    {
        f"data_clean/questions/US/4_options/phrases_no_exclude_{split}.jsonl": checksum
        for split, checksum in [
            ("train", "3a65baf760f17c395058d6699315a7ce8aa767c50cb193fea87ceb94dd790324"),
            ("dev", "774bbd90103af43badbe8d5294e336443573fc37b918763920b8fc3b3df581d9"),
            ("test", "c3b905ccfa66152dc25afbcb2c10e86c0bdb208824f0658fcdb2c040f60a2beb"),
        ]
    },
)
GRAPH_SOURCE = Source(
    "https://raw.githubusercontent.com/michiyasunaga/qagnn/53eb88998e3365b19239a77ba4038042ca0a449a/data/ddb/",
    {
        "ddb_names.json": "6180b3c09defd09facafe5c2e6a4fbc3ee7be87a43e52721a4d06b55b6cf2681",
        "ddb_relas.json": "07458eb91a0eea6b90eb151da0ccd9643f8c3ae51d8517dcce57d2acc93abd4d",
    },
)


def fetch(source: Source) -> Path:
    """The cache's folder with the source's files, each checked against its checksum."""

    def retrieve(url: str, folder: Path, name: str, checksum: str | None) -> str:
        return pooch.retrieve(url, checksum, name, folder, progressbar=True)

    def build(folder: Path) -> None:
        if not source.url.endswith(".zip"):
            for name, checksum in source.files.items():
                retrieve(source.url + name, folder, name, checksum)
            return
        archive = Path(retrieve(source.url, folder, "archive.zip", None))
        with zipfile.ZipFile(archive) as members:
            for name, checksum in source.files.items():
                file = folder / Path(name).name
                file.write_bytes(members.read(name))
                if pooch.file_hash(str(file)) != checksum:
                    raise ValueError(f"the SHA256 hash of {file.name} does not match the known one")
        archive.unlink()

    def is_whole(folder: Path) -> bool:
        files = {folder / Path(name).name: checksum for name, checksum in source.files.items()}
        return all(file.is_file() and pooch.file_hash(str(file)) == checksum for file, checksum in files.items())

    pooch.get_logger().setLevel("WARNING")
    try:
        return cached_folder("downloads-v1", source.files, build, is_whole)
    except (OSError, ValueError, KeyError, zipfile.BadZipFile) as error:
        raise InputError(f"cannot download {source.url} (--data and --kg also take local copies): {error}") from error
