import pytest

from agent.live.process_values import Feed, ProcessValue
from agent.messages.advice import advice, part_in_words
from agent.messages.asset import Outlook, Remaining, Verdict
from agent.messages.findings import Evidence, Finding

DAY_S = 86_400


def verdict_with(**finding):
    return Verdict(state=finding.get("severity", "warning"), findings=[Finding(**finding)])


def test_advice_says_what_since_when_and_what_to_do():
    verdict = verdict_with(fault="outer_race", component="motor.drive_end", since=DAY_S)
    left = Remaining(p10=2 * DAY_S, p50=4 * DAY_S, p90=9 * DAY_S)
    assert advice(verdict, Outlook(health=0.5, remaining_s=left, basis="trend"), 4 * DAY_S) == (
        "Outer race of the motor's drive-end bearing, for 3 days, growing. Check lubrication, "
        "and plan a change within 2 to 9 days of running."
    )


def test_an_alarm_says_to_act_now_and_a_sound_machine_needs_no_advice():
    alarm = verdict_with(severity="alarm", evidence=Evidence(kind="growth"))
    assert advice(alarm, None, 0).startswith("Vibration that is rising fast. Act now")
    assert advice(Verdict(state="healthy"), None, 0) is None


@pytest.mark.parametrize(
    ("component", "words"),
    [
        ("input.bearing", "the input's bearing"),
        ("arm.planet_bearing", "the arm's planet bearing"),
        ("arm.sun", "the arm's sun gear"),
        ("output.gear_80", "the output's 80-tooth gear"),
        ("input-output.mesh", "the input-output gears"),
        ("fan", "the fan shaft"),
    ],
)
def test_parts_have_ordinary_names(component, words):
    assert part_in_words(component) == words


@pytest.mark.parametrize(
    ("feed", "payload", "rpm"),
    [
        ("plc", b'{"value": 1500}', 1500),
        ({"topic": "plc", "scale": 30}, b"49.5", 1485),
        ({"topic": "plc", "field": "drive.hz", "scale": 30}, b'{"drive": {"hz": 50}}', 1500),
        ({"topic": "plc", "field": "drive.hz"}, b'{"drive.hz": 50}', 50),
        ({"topic": "plc", "field": "drive.hz"}, b'{"drive": {"hz": 50, "quality": "bad"}}', None),
        ({"topic": "plc", "field": "drive.hz"}, b'{"drive": 3, "value": 50}', None),
    ],
)
def test_a_feed_takes_a_field_and_a_scale(feed, payload, rpm):
    reported = []
    value = ProcessValue(Feed.model_validate(feed), "rpm", 2e5, None, reported.append)
    value.receive(payload)
    value.pass_on()
    assert (reported, bool(value.problem)) == ([rpm], rpm is None)
