import json

import pytest

from neuronet import InputError
from neuronet.mql5 import import_descriptions
from tests.models.test_descriptions import ORIGINALS
from tests.mql5.test_files import SAMPLE, TEXT
from trajectory.models import SMALL, parse_defines, resolve_model


@pytest.mark.parametrize("defines", [{}, SMALL])
def test_name_source_and_json_give_the_same_model(tmp_path, defines):
    path = tmp_path / "model"
    path.write_text(json.dumps(import_descriptions(SAMPLE, defines).to_json()), encoding="utf-16")
    built_in, from_source = resolve_model("sdformerflow", defines), resolve_model(SAMPLE, defines)
    assert from_source == resolve_model(path)
    assert (from_source.nets, from_source.latent_layer, from_source.files) == (built_in.nets, 4, built_in.files)
    assert "IsNewBar" in from_source.notes[0]


def test_json_takes_only_defines_that_size_nothing(tmp_path):
    path = tmp_path / "model.json"
    path.write_text(json.dumps(ORIGINALS["SpikingBrain"]), encoding="utf-8")
    assert resolve_model(path, {"MaxTP": "500"}) == resolve_model("SpikingBrain", {"MaxTP": "500"})
    with pytest.raises(InputError, match="-D NSkills: .* have their sizes already"):
        resolve_model(path, {"NSkills": "8"})


def test_values_are_mql5_expressions():
    model = resolve_model("SEWResNet", parse_defines(["BatchSize = 1e3", "tau=0.1f", "MaxSL=60*24", "FileName=a\\b"]))
    assert [model.constants[name] for name in ("BatchSize", "tau", "MaxSL")] == [1000, 0.1, 1440]
    assert model.files["actor"] == "bAct.nnw"


@pytest.mark.parametrize(
    ("name", "option", "message"),
    [
        ("SEWResNet", "HistoryBars=4", "HistoryBars=4 cannot work"),
        ("SDformerFlow", "HistoryBars=15", "HistoryBars=15 cannot work: it must be even"),
        ("SpikingBrain", "TopK=16", "TopK=16 .* NExperts=15"),
        ("S3CENet", "EmbeddingSize=1", "EmbeddingSize=1"),
        ("S3CENet", "NSkills=4", "NSkills=4"),
        ("S3CENet", "NHeads=0", "NHeads=0"),
        ("S3CENet", "NHeads=2.5", "NHeads=2.5"),
        ("S3CENet", "NHeads=many", "-D NHeads: .*many"),
        ("S3CENet", "HistoryBars=2000000000", "-D HistoryBars=2000000000"),
        ("S3CENet", "LatentLayer=13", "LatentLayer=13"),
        ("S3CENet", "LatentLayer=1", "LatentLayer=1 .* 15360 values that the actor reads"),
        ("S3CENet", "FileName=a?", "FileName=a"),
        ("S3CENet", "historybars=16", "Did you mean HistoryBars"),
        ("S3CENet", "BarDescr=10", "BarDescr is 10.*docs/python.md"),
        ("S3CENet", "HistoryBars", "-D takes Name=Value"),
        ("S4", "NHeads=2", "S4 is neither a model's name"),
    ],
)
def test_a_value_that_cannot_work_is_named(name, option, message):
    with pytest.raises(InputError, match=message):
        resolve_model(name, parse_defines([option]))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("AccountDescr    13", "AccountDescr 14", "AccountDescr is 14.*docs/python.md"),
        ("NActions        6", "NActions 9", "NActions is 9"),
        ("LatentLayer", "Unrelated", "never guessed"),
        ("critic", "scheduler", "training loop of its own.*examples/train_imported.py"),
        ("NRewards        1", "NRewards 3", "training loop of its own"),
        ("0.9f", "AccountLeverage()", "tau is needed.*line 22.*AccountLeverage"),
        ("(HistoryBars * BarDescr);", "99;", "encoder's input layer has 99 values"),
    ],
)
def test_what_study_cannot_train_is_refused(tmp_path, old, new, message):
    path = tmp_path / "Trajectory.mqh"
    path.write_text(TEXT.replace(old, new), encoding="utf-8")
    with pytest.raises(InputError, match=message):
        resolve_model(path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{", "not valid JSON"),
        ("[]", '"constants" and "nets"'),
        ('{"version": 2, "constants": {}, "nets": {}}', "format version 2"),
        ('{"constants": {}, "nets": {"actor": [{"size": 1}]}}', "layer 0 of actor: .* no field size"),
    ],
)
def test_bad_json_is_refused(tmp_path, text, message):
    (tmp_path / "m.json").write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match=f"m.json.*{message}"):
        resolve_model(tmp_path / "m.json")
