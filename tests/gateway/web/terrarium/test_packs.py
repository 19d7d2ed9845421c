import json
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kt_gateway.config.load import load_config
from kt_gateway.web.studio.scene.pack_loader import PackFile, PackListing, list_packs, merge_packs
from tests.end_to_end.process import write_config

DOT = {"ellipse": [0, 0, 5, 5], "fill": "#F00"}
CAP = {"gear": {"cap": {"shapes": [DOT]}}}


@pytest.fixture
def read(tmp_path):
    """The merged packs, with these files in the folder."""

    def read(**packs):
        write_config(tmp_path)
        (tmp_path / "packs").mkdir(exist_ok=True)
        for name, pack in packs.items():
            data = pack if isinstance(pack, bytes) else json.dumps(pack).encode()
            (tmp_path / f"packs/{name}.json").write_bytes(data)
        return merge_packs(list_packs(load_config(tmp_path / "gateway.yaml")))

    return read


def test_the_built_in_packs_and_the_manuals_have_no_fault(read):
    page = (Path(__file__).parents[4] / "docs/using/terrarium.md").read_text(encoding="utf-8")
    [example] = re.findall(r"```json\n(.*?)```", page, re.DOTALL)
    packs = read(example=example.encode())
    assert packs.notes == []
    assert {"Meadow", "Beach"} <= packs.themes.keys()
    assert [name for name in (*packs.gear, *packs.themes) if name not in page] == []


def test_gear_fits_five_slots_and_head_still_means_hat(read):
    packs = read(mine={"gear": {"cap": {"slot": "head", "shapes": [DOT]}}})
    assert (packs.gear["cap"].slot, packs.notes) == ("hat", [])
    assert {gear.slot for gear in packs.gear.values()} == {"hat", "face", "neck", "body", "back"}


@pytest.mark.slow
async def test_a_pack_is_picked_up_changed_and_dropped_while_a_page_is_open(tank, world):
    await tank.start(studio={"packs": "looks"})
    async with tank.open() as view:
        assert "looks: No such file or directory. Check `studio.packs`" in view.packs["notes"][0]
        (file := world.folder / "looks/mine.json").parent.mkdir()
        file.write_text(json.dumps(CAP))
        await view.until(lambda: "cap" in view.packs["gear"])
        assert view.packs["notes"] == []
        file.write_text(json.dumps(CAP | {"wear": {"worker": "cap"}}))
        await view.until(lambda: view.packs["wear"] == {"worker": ["cap"]})
        file.unlink()
        await view.until(lambda: "cap" not in view.packs["gear"])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_works_as_people_really_save_it(read, encoding):
    shape = {"ellipse": ["0", 0, " 5", "5.0"], "fill": " #ff0000 "}
    text = json.dumps({"gear": {" cap ": {"shapes": [shape]}}}, indent=1).replace("\n", "\r\n")
    clean = read(mine=CAP)
    assert read(mine=text.encode(encoding)) == clean
    assert clean.gear["cap"].shapes[0].fill == "#ff0000"


@pytest.mark.parametrize(
    ("shape", "cause"),
    [
        ({"star": 5, "fill": "#fff"}, "unknown element"),
        ({"image": "hat.png"}, "unknown element"),
        (DOT | {"fill": "url(#hat)"}, "fill: write a colour"),
        (DOT | {"ellipse": [0, 0, -1, 1]}, "ellipse[2]: Input should be greater"),
        (DOT | {"ellipse": [0, 0, float("nan"), 1]}, "ellipse[2]"),
        (DOT | {"ellipse": [0, 0]}, "ellipse[2]"),
        ({"path": "M0 0L1e9 0", "fill": "#fff"}, "path: write SVG path data"),
        ({"path": "M0 0L12345 0", "fill": "#fff"}, "below 1000"),
        ({"rect": [0, 0, 1, 1]}, "give it a `fill`"),
        ("circle", "Input should be"),
    ],
)
def test_a_bad_shape_is_skipped_and_its_neighbours_are_kept(read, shape, cause):
    packs = read(mine={"gear": {"cap": {"shapes": [shape, DOT, shape]}}})
    assert len(packs.gear["cap"].shapes) == 1
    for index, note in zip((0, 2), packs.notes, strict=True):
        assert note.startswith(f"mine.json: gear.cap.shapes[{index}] was skipped: ")
        assert cause in note


def test_no_more_is_skipped_than_must_be(read):
    props = {"rock": {"shapes": [DOT | {"glwo": True}]}, "tree": {"count": 999, "shapes": [DOT]}}
    packs = read(
        mine={
            "sounds": {},
            "themes": {"Mine": {"props": props}, "Meadow": {"soil": "brown"}},
            "gear": {"heap": {"shapes": [DOT] * 41}},
            "wear": {"worker": ["crwon", "scarf"]},
        }
    )
    assert [note.split(": ")[1] for note in packs.notes] == [
        "sounds was skipped",
        "themes.Mine.props.rock.shapes[0].glwo was skipped",
        "themes.Mine.props.tree was skipped",
        "themes.Meadow was skipped",
        "gear.heap was skipped",
        "wear.worker",
    ]
    assert "Did you mean `glow`?" in packs.notes[1] and "`crown`?" in packs.notes[-1]
    assert len(packs.themes["Mine"].props["rock"].shapes) == 1
    assert "oak" in packs.themes["Meadow"].props
    assert packs.wear == {"worker": ["scarf"]}


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        pytest.param(b'{\n"gear": }', "line 2 is not valid JSON", id="syntax"),
        pytest.param(b"", "line 1 is not valid JSON", id="empty"),
        pytest.param(b"[]", "a pack is an object", id="list"),
        pytest.param(b'{"\xe9": 1}', "not UTF-8", id="latin-1"),
        pytest.param(b"[" * 100_000, "nested too deeply", id="deep"),
        pytest.param(b" " * 100_001, "larger than 100 kB", id="large"),
        pytest.param({f"key{n}": 1 for n in range(30)}, "more than 20 faults", id="not-a-pack"),
    ],
)
def test_a_bad_file_is_named_and_the_others_are_read(read, data, cause):
    packs = read(bad=data, good=CAP)
    [note] = packs.notes
    assert note.startswith("bad.json was skipped: ") and cause in note
    assert "cap" in packs.gear


def test_a_later_file_replaces_a_name_and_only_so_many_are_read(read):
    crowns = {f"p{n:02}": {"gear": {"crown": {"shapes": [DOT] * (n % 40)}}} for n in range(51)}
    packs = read(**crowns)
    assert len(packs.gear["crown"].shapes) == 49 % 40
    assert "only the first 50" in packs.notes[0]


KEYS = st.sampled_from(["a", "", "\ud83c", "props", "shapes", "day", "rect", "path", "fill"])
VALUES = st.recursive(
    st.sampled_from([None, 1, 10**400, "#fff", "\ud83c", "crown", DOT]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
)


@given(st.dictionaries(st.sampled_from(["themes", "gear", "wear", "\ud83c"]), VALUES))
def test_whatever_a_file_holds_can_be_sent_to_a_page(tmp_path_factory, pack):
    (file := tmp_path_factory.getbasetemp() / "any.json").write_text(json.dumps(pack))
    sent = json.loads(merge_packs(PackListing((PackFile(file, 0, 0),))).model_dump_json())
    assert all(note.startswith("any.json") for note in sent["notes"])
