import io
import json
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.models.bundle import BUILT_IN_PATH, CARD_MEMBER, parse_bundle, read_bundle
from agent.models.card import ModelCard
from agent.models.model import Model
from agent.monitoring.monitor import Monitor
from export.bundle_writer import pack_bundle
from firmware_bridge.errors import ModelRejectedError
from tests.machines import Machine

CONTENT = BUILT_IN_PATH.read_bytes()


def with_member(name, change):
    packed = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(CONTENT)) as old, zipfile.ZipFile(packed, "w", 8) as new:
        for member in old.namelist():
            new.writestr(member, change(old.read(member)) if member == name else old.read(member))
    return packed.getvalue()


def with_stray_member(name):
    packed = io.BytesIO(CONTENT)
    with zipfile.ZipFile(packed, "a") as archive:
        archive.writestr(name, "")
    return packed.getvalue()


def with_card(**fields):
    return with_member(CARD_MEMBER, lambda card: json.dumps(json.loads(card) | fields))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "corrupt"),
        (CONTENT[: len(CONTENT) // 2], "corrupt"),
        (with_card(format_version=2), "format 2.*upgrade"),
        (with_card(preprocessing={"gaf_points": 32}), "other features"),
        (with_card(portable={}), "corrupt"),
        (with_member("portable.onnx", lambda graph: graph[:100]), "does not run"),
        (with_member("portable.onnx", lambda _: bytes(40 * 2**20)), "over the limit"),
        (with_member("portable.onnx", lambda graph: graph + b"\n\x08location"), "outside files"),
        (with_stray_member("../../etc/cron.d/x"), "no bundle does"),
    ],
    ids=range(9),
)
def test_a_bad_bundle_is_refused_with_its_cause(content, cause):
    with pytest.raises(ModelRejectedError, match=f"m.gwm.*{cause}"):
        Model(parse_bundle(content, "m.gwm"))


@given(st.integers(0, len(CONTENT) - 1), st.integers(1, 255))
def test_a_flipped_byte_is_refused_or_harmless(built_in, position, flip):
    damaged = bytearray(CONTENT)
    damaged[position] ^= flip
    try:
        bundle = parse_bundle(bytes(damaged), "m.gwm")
    except ModelRejectedError:
        return
    assert bundle.card == built_in.card
    assert bundle.networks["portable"].onnx == built_in.bundle.networks["portable"].onnx


def test_a_network_must_give_its_known_answers(built_in):
    network = built_in.bundle.networks["portable"]
    wrong = replace(network, known_outputs=network.known_outputs + 1)
    with pytest.raises(ModelRejectedError, match="known answers"):
        Model(replace(built_in.bundle, networks={"portable": wrong}))


def test_a_bundle_from_before_a_fault_was_named_gets_the_built_in_portable_head():
    stored = read_bundle(Path(__file__).parents[1] / "stored/formats-01/site.gwm")
    fields = stored.card.model_dump()
    fields["life"] = {"interval_s": 10, "weights": [1, 0], "offsets": [-1, 0, 1]}
    fields["preprocessing"]["faults"] = fields["preprocessing"]["faults"][1:]
    fields["preprocessing"]["evidence_width"] -= 1
    fields["site"]["fault_shares"] = [row[1:] for row in fields["site"]["fault_shares"]]
    useless = replace(stored.networks["portable"], onnx=b"of another width")
    older = ModelCard.model_validate(fields)
    model = Model(parse_bundle(pack_bundle(older, stored.networks | {"portable": useless}), "m"))
    assert (model.card.life, model.card.site.classes) == (older.life, older.site.classes)
    assert model.bundle.networks["site"].onnx == stored.networks["site"].onnx
    for fault, label in (("outer_race", "pitted"), ("inner_race", "inner_race_a")):
        machine = Machine()
        assert (
            Monitor(machine.asset, model).push(machine.block(3, fault))[-1].verdict.fault == label
        )
