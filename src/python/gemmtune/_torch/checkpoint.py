"""A folder of safetensors files, with the settings of its quantisation."""

import json
from pathlib import Path
from typing import Any

from torch import Tensor

from .._context import PathLike


def _read_object(path: Path) -> dict[str, Any]:
    """Empty if there is no such file."""
    try:
        found = json.loads(path.read_bytes()) if path.exists() else {}
    except ValueError as error:
        raise ValueError(f"{path} is not valid JSON: {error}") from None
    if not isinstance(found, dict):
        raise ValueError(f"{path} must hold a JSON object")
    return found


def _settings(folder: Path) -> list[dict[str, Any]]:
    """There are two if ModelOpt has quantised some layers of a model that was fp8 already."""
    config = _read_object(folder / "config.json")
    inner = config.get("text_config") or {}
    own = config.get("quantization_config") or inner.get("quantization_config") or config.get("compression_config")
    found = [] if own and "quant_algo" in own else [_read_object(folder / "hf_quant_config.json")]
    if not own and (gptq := _read_object(folder / "quantize_config.json")):
        own = {"quant_method": "gptq"} | gptq
    if not (found := [each for each in (*found, own) if each]):
        raise ValueError(
            f"{folder} is not a quantised checkpoint: it has no config.json with a quantization_config, "
            "no quantize_config.json and no hf_quant_config.json"
        )
    return found


def _files(folder: Path) -> list[Path]:
    if index := _read_object(folder / "model.safetensors.index.json"):
        if not isinstance(index.get("weight_map"), dict):
            raise ValueError(f"the index in {folder} has no weight_map")
        return [folder / name for name in sorted(set(index["weight_map"].values()))]
    usual = folder / "model.safetensors"
    return [usual] if usual.exists() else sorted(folder.glob("*.safetensors"))


class Checkpoint:
    """Tensors are read one at a time, when they are asked for."""

    def __init__(self, folder: PathLike) -> None:
        import safetensors

        self.folder = Path(folder)
        if not self.folder.is_dir():
            raise FileNotFoundError(f"{self.folder} is not a folder")
        self.settings = _settings(self.folder)
        self._file_of: dict[str, Any] = {}
        for path in _files(self.folder):
            try:
                file = safetensors.safe_open(path, framework="pt")
            except safetensors.SafetensorError as error:
                raise ValueError(f"{path} cannot be read: {error}") from None
            names = file.keys()
            if twice := self._file_of.keys() & names:
                raise ValueError(f"{min(twice)} is in {path.name} and in another file of {self.folder}")
            self._file_of |= dict.fromkeys(names, file)
        if not self._file_of:
            raise FileNotFoundError(f"{self.folder} has no tensors in safetensors files")

    def names(self) -> list[str]:
        """Those of all its tensors."""
        return list(self._file_of)

    def shape(self, name: str) -> tuple[int, ...]:
        """Reads no values."""
        return tuple(self._file_of[name].get_slice(name).get_shape())

    def read(self, name: str) -> Tensor:
        """The tensor may be a view of its file."""
        tensor: Tensor = self._file_of[name].get_tensor(name)
        return tensor
