"""A small model, prepared once with no GPU."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest

MODEL = {
    "model_type": "llama",
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_attention_heads": 4,
    "num_key_value_heads": 1,
    "num_hidden_layers": 2,
    "vocab_size": 160,
    "torch_dtype": "bfloat16",
}
TOKENS = "9..32"


@dataclass
class Folder:
    """A database folder whose H100 file a test may edit."""

    path: Path

    def __fspath__(self):
        return str(self.path)

    __str__ = __fspath__

    @property
    def file(self):
        return self.path / "h100-sxm.json"

    def contents(self):
        return json.loads(self.file.read_text())

    def edit(self, change):
        contents = self.contents()
        for record in contents["records"]:
            record.pop("checksum", None)
        change(contents["records"])
        self.file.write_text(json.dumps(contents, indent=1))
        return self

    def files(self):
        """Everything but the locks, which are empty."""
        paths = (path for path in self.path.rglob("*") if path.is_file() and path.suffix != ".lock")
        return {str(path.relative_to(self.path)): path.read_bytes() for path in paths}


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """The arguments that name the model's ten problems."""
    config = tmp_path_factory.mktemp("model") / "config.json"
    config.write_text(json.dumps(MODEL))
    return [config, "--tokens", TOKENS]


@pytest.fixture(scope="session")
def original(session_cli, model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("prepared")
    session_cli("tune", *model, "--device", "h100-sxm", "--effort", "quick", "--db", folder)
    return folder


@pytest.fixture
def prepared(original, tmp_path):
    """Makes a named copy of the prepared folder."""
    return lambda name="cache": Folder(shutil.copytree(original, tmp_path / name))
