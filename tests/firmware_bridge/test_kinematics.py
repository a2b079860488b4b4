import pytest
from hypothesis import given
from hypothesis import strategies as st

from firmware_bridge.errors import InputError
from firmware_bridge.machine.bearings import CATALOGUE, Bearing
from firmware_bridge.machine.drivetrain import Geometry
from firmware_bridge.machine.kinematics import Kinematics
from firmware_bridge.settings import load_settings, parse_settings


@pytest.mark.parametrize("name", ["6205", 6205, "SKF 6205-2RS", "6205zz"])
def test_6205_has_its_published_orders(name):
    bearing = Bearing.model_validate(name)
    orders = (bearing.bpfo, bearing.bpfi, bearing.bsf, bearing.ftf)
    assert orders == pytest.approx((3.585, 5.415, 2.357, 0.398), abs=1e-3)


@pytest.mark.parametrize("name", CATALOGUE)
def test_race_orders_add_up_to_the_number_of_elements(name):
    bearing = Bearing.model_validate(name)
    assert bearing.bpfo + bearing.bpfi == pytest.approx(CATALOGUE[name].elements)


def test_parts_on_a_driven_shaft_turn_with_it():
    shafts = [
        {"shaft": "a"},
        {"shaft": "b", "from": "a", "teeth": "32:80", "bearings": {"x": "6205"}},
    ]
    kinematics = Kinematics.of(Geometry(drivetrain=shafts))
    assert kinematics.find("outer_race", "b.x").order == pytest.approx(0.4 * 3.585, abs=1e-3)
    assert kinematics.find("ball", "b.x").order == pytest.approx(0.4 * 2 * 2.357, abs=1e-3)
    assert kinematics.find("broken_tooth", "b.gear_80").order == pytest.approx(0.4)
    assert kinematics.find("gear_wear").order == 32


@given(st.integers(12, 40), st.integers(12, 60), st.integers(2, 5))
def test_sun_and_ring_agree_on_the_mesh_frequency(sun, planet, planets):
    stage = {"sun": sun, "planet": planet, "ring": sun + 2 * planet, "planets": planets}
    shafts = [{"shaft": "in"}, {"shaft": "out", "from": "in", "planetary": stage}]
    kinematics = Kinematics.of(Geometry(drivetrain=shafts))
    carrier = kinematics.shaft_orders["out"]
    assert kinematics.meshes[0].order == pytest.approx(sun * (1 - carrier))
    assert kinematics.find("broken_tooth", "out.sun").order == pytest.approx(
        planets * (1 - carrier)
    )


@pytest.mark.parametrize(
    ("geometry", "cause"),
    [
        ({"bearing": "62050"}, "not in the catalogue"),
        ({"bearing": {"bpfo": 107, "bpfi": 162}}, "not hertz"),
        ({"bearing": {"bpfo": 5.4, "bpfi": 3.6}}, "swap"),
        ({"teeth": "32"}, "driving:driven"),
        ({"drivetrain": [{"shaft": "a"}, {"shaft": "b", "from": "c", "teeth": "1:2"}]}, "earlier"),
        ({"drivetrain": [{"shaft": "a", "bearing": "6205"}]}, "did you mean 'bearings'"),
    ],
)
def test_wrong_geometry_is_explained(geometry, cause):
    with pytest.raises(InputError, match=cause):
        parse_settings(Geometry, geometry, "test")


@pytest.mark.parametrize(
    ("name", "elements", "cage"),
    [
        ("6010", 14, 0.433),
        ("6309-2RS1", 8, 0.38),
        ("FAG 7310-B-TVP", 12, 0.40),
        ("NU 210 ECP", 16, 0.422),
        ("22220 E", 19, 0.43),
        ("30210", 20, 0.426),
    ],
)
def test_a_standard_number_gives_the_cage_and_a_range_of_elements(name, elements, cage):
    bearing = Bearing.model_validate(name)
    assert elements in (bearing.elements, *bearing.other_elements)
    assert bearing.ftf == pytest.approx(cage, rel=0.015)


def test_a_site_s_own_catalogue_comes_first(tmp_path):
    (tmp_path / "own.yaml").write_text("bearings: {6205: {bpfo: 3, bpfi: 5}, XY 12: '6203'}")
    shafts = "[{shaft: XY12, bearings: {a: 6205, b: xy-12, c: 6204}}]"
    (tmp_path / "machine.yaml").write_text(f"{{catalogue: own.yaml, drivetrain: {shafts}}}")
    (shaft,) = load_settings(Geometry, tmp_path / "machine.yaml").shafts
    assert shaft.shaft == "XY12"
    assert [round(b.bpfo, 2) for b in shaft.bearings.values()] == [3, 3.05, 3.05]


def test_a_planetary_stage_s_tone_is_the_nearest_multiple_of_its_planets_passing():
    stage = {"shaft": "arm", "from": "in", "planetary": {"sun": 20, "planet": 31, "ring": 82}}
    (mesh,) = Kinematics.of(Geometry(drivetrain=[{"shaft": "in"}, stage])).meshes
    assert [mesh.tone_order(n) / mesh.order_out for n in (1, 2, 3)] == pytest.approx([81, 165, 246])


def test_a_catalogue_that_many_assets_name_is_parsed_once_for_each_edit(tmp_path):
    def bearing():
        return Geometry(catalogue=tmp_path / "own.yaml", bearing="OWN").bearing

    for bpfo in (3, 4):
        (tmp_path / "own.yaml").write_text(f"bearings: {{OWN: {{bpfo: {bpfo}, bpfi: 5}}}}")
        assert bearing().bpfo == bpfo
        assert bearing() is bearing()
