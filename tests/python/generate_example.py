"""examples/generate/generate.py, on the tiny decoders that the C example's tests use."""

import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

ROOT = Path(__file__).parents[2]


class DecimalTokenizer:
    """Replaces tokenizers.Tokenizer. A token's text is its id."""

    @classmethod
    def from_file(cls, _path: str) -> "DecimalTokenizer":
        return cls()

    def encode(self, text: str) -> SimpleNamespace:
        return SimpleNamespace(ids=[int(word) for word in text.split()])

    def decode(self, ids: list[int]) -> str:
        return " ".join(map(str, ids))


@pytest.mark.parametrize("name", ["genai", "optimum"])
def test_tokens_match_onnx_runtime(
    name: str, monkeypatch: pytest.MonkeyPatch, capfd: pytest.CaptureFixture[str]
) -> None:
    directory, prompt = ROOT / "tests/examples/decoders" / name, "3 14 15 9"
    monkeypatch.setitem(sys.modules, "tokenizers", SimpleNamespace(Tokenizer=DecimalTokenizer))
    monkeypatch.setattr(sys, "argv", ["", str(directory), "tokenizer.json", prompt, "--count=12"])
    runpy.run_path(str(ROOT / "examples/generate/generate.py"), run_name="__main__")
    expected = prompt.split() + (directory / "expected.txt").read_text().split()
    assert capfd.readouterr().out.split() == expected
