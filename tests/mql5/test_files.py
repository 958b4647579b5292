import json
import random
import re
from pathlib import Path

import pytest
from click.testing import CliRunner
from neuronet.scripts.cli import main

from neuronet import InputError
from neuronet.mql5 import import_descriptions
from tests.models.test_descriptions import ORIGINALS

SAMPLE = Path(__file__).parent / "SDformerFlow.mqh"
TEXT = SAMPLE.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("encoding", "newline"),
    [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("cp1251", "\r\n"), ("utf-8", "\r")],
)
def test_sample_imports_equal_to_the_original(tmp_path, encoding, newline):
    path = tmp_path / "Trajectory.mqh"
    path.write_bytes(TEXT.replace("\n", newline).encode(encoding))
    imported, original = import_descriptions(path), ORIGINALS["SDformerFlow"]
    assert imported.entries == original["nets"]
    assert imported.constants.items() - original["constants"].items() == {("TragetUpdate", 1440), ("Sides", 2)}
    assert imported.constants["LatentLayer"] == 4
    assert imported.unread == ["SBar::SBar", "IsNewBar", "Shares", "Twice"]


def test_command_prints_json_and_notes_apart():
    result = CliRunner().invoke(main, ["import", str(SAMPLE), "-D", "HistoryBars=16", "-DFileName=Mine"])
    printed = json.loads(result.stdout)
    assert printed["nets"]["encoder"][0]["count"] == 16 * 9
    assert printed["constants"]["FileName"] == "Mine"
    assert "left unread" in result.stderr and "IsNewBar" in result.stderr


def test_defines_replace_macros_globals_and_conditions(run):
    head = "#define A 1\ninput int B = 2;\nconst int C = B * 10;\n#ifdef Deep\n#define E 100\n#endif"
    imported = run("d.count = A + C + E + Absent;", head, {"A": "2+3", "B": 4, "Deep": "1", "Absent": "1000"})
    assert imported.nets["net"][0].count == 1145
    assert imported.constants == {"A": 5, "B": 4, "C": 40, "Deep": 1, "E": 100, "Absent": 1000}


@pytest.mark.parametrize(
    ("defines", "message"),
    [({"widht": "3"}, "-D widht: .* Did you mean Width"), ({"Width": "abc"}, "abc is not defined.*macro Width")],
)
def test_bad_define_is_named(run, defines, message):
    with pytest.raises(InputError, match=message):
        run("d.count = Width;", "#define Width 1", defines)


def test_includes_follow_windows_paths_and_skip_the_library(run, tmp_path):
    (tmp_path / "Common").mkdir()
    (tmp_path / "Common" / "sizes.mqh").write_text('#include "..\\Trajectory.mqh"\nconst int N = 7;', encoding="utf-16")
    (tmp_path / "NeuroNet.mqh").write_text("#error never read", encoding="utf-8")
    head = '#include "common\\Sizes.mqh"\n#include "Common/sizes.mqh"\n#include "NeuroNet.mqh"\n#include "gone.mqh"'
    imported = run("d.count = N;", head)
    assert (imported.nets["net"][0].count, imported.missing_includes) == (7, ['"gone.mqh"'])
    with pytest.raises(InputError, match='M is not defined.*not found: "gone.mqh"'):
        run("d.count = M;", head)


def test_error_in_an_include_names_that_file(run, tmp_path):
    (tmp_path / "helper.mqh").write_text("\nint F() { return 1 / 0; }", encoding="utf-8")
    with pytest.raises(InputError, match="helper.mqh, line 2: `1 / 0`"):
        run("F();", '#include "helper.mqh"')


def test_a_helper_named_like_an_entry_runs_once(run):
    helper = "bool CreateTailDescriptions(CArrayObj *tail, int n) { return tail.Add(new CLayerDescription()); }"
    assert run("CreateTailDescriptions(net, 1);", helper).entries == {"net": [{}, {}]}


def test_reading_a_macro_has_no_side_effect(run):
    head = "int iLatentLayer;\n#define Next iLatentLayer++\n#define LatentLayer iLatentLayer"
    imported = run("Next;", head)
    assert (imported.constants, list(imported.unevaluated)) == ({"LatentLayer": 1}, ["Next"])


def test_types_that_we_lack_import_and_are_named_together(run):
    body = "".join(
        f"net.Add(d = new CLayerDescription); d.type = {name};"
        for name in ("defNeuronFQF", "defNeuronLater", "defMine")
    )
    imported = run(body, "#define defMine 0x9999")
    assert [entry.get("type") for entry in imported.entries["net"][1:]] == ["defNeuronFQF", "defNeuronLater", "defMine"]
    with pytest.raises(InputError, match="defMine, defNeuronLater"):
        imported.nets  # noqa: B018


@pytest.mark.parametrize(
    ("data", "message"),
    [(b"", "found no function"), (bytes(range(256)), "not text"), (b" " * 2_000_001, "over the limit")],
    ids=["empty", "binary", "large"],
)
def test_other_files_are_refused(tmp_path, data, message):
    (tmp_path / "x.mqh").write_bytes(data)
    with pytest.raises(InputError, match=f"x.mqh: .*{message}"):
        import_descriptions(tmp_path / "x.mqh")


def damaged(draw):
    pieces = re.findall(r"\w+|\s+|.", TEXT)
    junk = [*"{}()[];,*&#\"'\\?:.=-/@\0", "/*", "##", "\n#define ", "\n#if ", "0", "1e999", "void", "NULL", "while(1)"]
    for _ in range(draw.choice([1, 1, 2, 5])):
        at = draw.randrange(len(pieces))
        match draw.randrange(8):
            case 0:
                del pieces[at + 1 :]
            case 1:
                del pieces[at + 1 : at + draw.randint(2, 12)]
            case 2 | 3:
                pieces.insert(at, draw.choice(junk))
            case _:
                words = [index for index, piece in enumerate(pieces) if piece[0].isalnum()] or [at]
                pieces[draw.choice(words)] = pieces[draw.choice(words)]
    return "".join(pieces)


def test_damaged_sources_give_a_clear_error_or_a_valid_result(tmp_path):
    path, outcomes = tmp_path / "Trajectory.mqh", set()
    for seed in range(150):
        path.write_text(damaged(random.Random(seed)), encoding="utf-8")
        try:
            imported = import_descriptions(path)
        except InputError as error:
            assert re.match(r".*Trajectory.mqh(, line \d+)?: .{1,400}$", str(error)), seed
            outcomes.add("error")
        else:
            assert json.loads(json.dumps(imported.to_json(), allow_nan=False))["nets"] == imported.entries
            outcomes.add("result")
    assert outcomes == {"error", "result"}
