import json

import httpx
import pytest
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError

from vocabx.common.errors import VocabxError
from vocabx.common.hub import model_folder
from vocabx.model.weights import weights_folder

DESCRIPTION = {"tokenizer.json": "{}", "config.json": "{}"}
SHARDS = {"model-00001-of-00002.safetensors": "a", "model-00002-of-00002.safetensors": "b"}
INDEX = {"model.safetensors.index.json": json.dumps({"weight_map": {text: name for name, text in SHARDS.items()}})}


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """The files of `own/model`, on a hub that gives one file at a time and lists none."""
    files = {}

    def download(name, file, revision="main"):
        if name != "own/model" or file not in files:
            response = httpx.Response(404, request=httpx.Request("HEAD", file))
            raise LocalEntryNotFoundError(file) from HfHubHTTPError(file, response=response)
        if files[file] is None:
            raise LocalEntryNotFoundError(file) from httpx.ConnectError(file)
        assert revision == tmp_path.name or file == "tokenizer.json"
        (tmp_path / file).write_text(files[file])
        return str(tmp_path / file)

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    monkeypatch.setattr("huggingface_hub.is_offline_mode", lambda: False)
    return files


@pytest.mark.parametrize("weights", [{"model.safetensors": "whole"}, SHARDS | INDEX], ids=["whole", "sharded"])
def test_weights_are_fetched_only_when_wanted(hub, weights):
    hub.update(DESCRIPTION | weights | {"pytorch_model.bin": "never"})
    assert {file.name for file in model_folder("own/model").iterdir()} == set(DESCRIPTION)
    assert {file.name for file in weights_folder("own/model").iterdir()} == set(DESCRIPTION | weights)


def test_a_network_fault_is_not_taken_for_a_file_that_the_hub_lacks(hub, monkeypatch):
    hub.update(DESCRIPTION | {"chat_template.jinja": None})
    with pytest.raises(VocabxError, match=r"did not answer for its chat_template\.jinja"):
        model_folder("own/model")
    monkeypatch.setattr("huggingface_hub.is_offline_mode", lambda: True)
    assert {file.name for file in model_folder("own/model").iterdir()} == set(DESCRIPTION)


def test_a_model_that_the_hub_lacks_is_named(hub):
    hub.update(DESCRIPTION)
    with pytest.raises(VocabxError, match="other/model is not a folder, and the hub does not give it"):
        model_folder("other/model")
    with pytest.raises(VocabxError, match=r"own/model has no config\.json and model\.safetensors"):
        weights_folder("own/model")
