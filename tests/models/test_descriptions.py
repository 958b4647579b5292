import json
from pathlib import Path

import pytest

import neuronet as nn
from neuronet import CLayerDescription
from trajectory.models import MODEL_NAMES, SMALL, Model, resolve_model

ORIGINALS = json.loads((Path(__file__).parent / "models.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("name", ORIGINALS)
def test_defaults_are_the_originals(name):
    model, original = resolve_model(name.upper()), ORIGINALS[name]
    assert model.name == name
    assert model.nets == {net: [CLayerDescription(**e) for e in layers] for net, layers in original["nets"].items()}
    assert model.constants == original["constants"] | {"TragetUpdate": 60 * 24}
    assert model.latent_layer == original["latent"]["layer"]
    assert model.files == original["files"]
    assert model.ruin_balance == original["online"]["ruin_balance"]


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_small_models_survive_json(name):
    model = resolve_model(name, SMALL)
    assert model.nets["encoder"][0].count == 16 * 9
    assert Model.from_json(json.loads(json.dumps(model.to_json()))) == model


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_small_nets_fit_together(name):
    model = resolve_model(name, SMALL)
    sizes = {net: [layer.size for layer in nn.check(layers)] for net, layers in model.nets.items()}
    attention = model.nets["actor"][2]
    assert sizes["encoder"][model.latent_layer] == attention.units[1] * attention.windows[1]
    assert (sizes.get("stfs", sizes["encoder"])[-1], sizes["actor"][-1], sizes["critic"][-1]) == (2 * 9, 6, 1)
