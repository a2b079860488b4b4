"""A real agent's fault goes through Mosquitto and one gateway to clients that others wrote."""

import json
import subprocess
from contextlib import ExitStack, suppress
from types import SimpleNamespace

import pytest

from tests.gearwatch import plant
from tests.machines import MOTOR, simulated
from tests.processes import AgentProcess, Mosquitto, Subscriber, free_port, wait_for

for library in ("apprise", "asyncua", "prometheus_client", "pymodbus"):
    pytest.importorskip(library)

# One worker plays the story for all the tests that look at it.
pytestmark = pytest.mark.xdist_group("plant")

ALARM, BAD = "alarm", "bad"


def modbus_view(scene):
    plant.program("mbpoll")
    views = {(5, 1, 11): ALARM, (0, 0, 0): BAD}
    return lambda: views.get(tuple(plant.mbpoll(scene.ports["modbus"], 30, 3) or ()))


def opcua_view(scene):
    from asyncua.sync import Client
    from asyncua.ua import NodeId

    url = f"opc.tcp://127.0.0.1:{scene.ports['opcua']}"
    client = scene.stack.enter_context(Client(url, timeout=60, watchdog_intervall=60))

    def view():
        ids = [NodeId(f"line3/gearbox1/{key}", 2) for key in ("state", "fault")]
        nodes = list(map(client.get_node, ids))
        data = client.read_attributes(nodes)
        if all(one.StatusCode.name == "BadNoCommunication" for one in data):
            return BAD
        return [one.Value.Value for one in data] == ["alarm", "outer_race"] and ALARM

    return view


def prometheus_view(scene):
    query = scene.stack.enter_context(plant.prometheus(scene.folder, scene.ports["prometheus"]))
    scene.query, own = query, '{device="line3",asset="gearbox1"}'

    def view():
        if query(f"gearwatch_state_code{own} == 0 unless gearwatch_rms_g{own}"):
            return BAD
        firing = 'ALERTS{alertname="GearwatchAlarm",alertstate="firing",fault="outer_race"}'
        return query(f"gearwatch_state_code{own} == 5 and on (device, asset) {firing}") and ALARM

    return view


def sparkplug_view(scene):
    host = scene.stack.enter_context(plant.SparkplugHost(scene.broker.port))

    def view():
        if values := host.values("line3:gearbox1"):
            return (values["state"], values["fault"]) == ("alarm", "outer_race") and ALARM
        return host.of("DDEATH") and BAD

    return view


def home_assistant_view(scene):
    """It follows the discovery message as Home Assistant does, whose templates are Jinja."""
    template = pytest.importorskip("jinja2").Template
    heard = scene.stack.enter_context(Subscriber(scene.broker.port, "homeassistant/#"))
    states = scene.stack.enter_context(Subscriber(scene.broker.port, "gearwatch-home-assistant/#"))

    def view():
        latest = {message.topic: message.payload for message in list(states.messages)}
        for config in heard.payloads("/config")[:1]:
            words = {latest.get(entry["topic"]) for entry in config["availability"]}
            if words != {b"online"}:
                return b"offline" in words and BAD
            state = json.loads(latest[config["state_topic"]])
            shown = [
                template(config["components"][key]["value_template"]).render(value_json=state)
                for key in ("state", "problem", "fault", "load_pct")
            ]
            return shown == ["alarm", "ON", "outer_race", "None"] and ALARM
        return None

    return view


def inbox_view(inbox):
    views = {
        "Alarm on line3/gearbox1: outer race": ALARM,
        "line3 is offline": BAD,
        "line3 is back online": ALARM,
    }
    return lambda: inbox.titles and views.get(inbox.titles[-1])


VIEWS = {
    "prometheus": prometheus_view,
    "modbus": modbus_view,
    "opcua": opcua_view,
    "sparkplug": sparkplug_view,
    "home_assistant": home_assistant_view,
    "mail": lambda scene: inbox_view(scene.mail),
    "webhook": lambda scene: inbox_view(scene.webhook),
}


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    """Plays the story once, and notes what each client came to see after each step."""
    folder = tmp_path_factory.mktemp("plant")
    ports = {name: free_port() for name in ("prometheus", "modbus", "opcua")}
    sections = {name: {"listen": f"127.0.0.1:{port}"} for name, port in ports.items()}
    sections["modbus"]["assets"] = ["line3/absent", "line3/gearbox1"]
    asset = simulated(pace=4, faults=[{"fault": "outer_race", "severity": 1}])
    asset["limits"] = {"acceleration_zones_g": [0.01, 0.02]}
    with ExitStack() as stack:
        scene = SimpleNamespace(folder=folder, ports=ports, views={}, seen={}, missing={})
        scene.broker = broker = stack.enter_context(Mosquitto(folder))
        scene.mail, scene.webhook = map(stack.enter_context, (plant.MailServer(), plant.Webhook()))
        config = plant.write_config(
            folder,
            broker.url,
            sparkplug={"group": "plant1"},
            home_assistant={},
            dashboard_url="http://dashboard.plant.example:8050/",
            notify=[
                plant.destination(folder, scene.mail.url, "mail"),
                plant.destination(folder, scene.webhook.url),
            ],
            **sections,
        )
        agent = stack.enter_context(AgentProcess(folder, broker.url, {"gearbox1": asset}))
        with ExitStack() as scene.stack:
            add_view(scene, "prometheus")  # it takes 5 s to find its target, so it goes first
            gateway = stack.enter_context(plant.gateway_process(config, stderr=subprocess.PIPE))
            for name in VIEWS.keys() - {"prometheus"}:
                add_view(scene, name)
            play(scene, agent)
        scene.metrics = plant.get(ports["prometheus"], "/metrics")
        gateway.terminate()
        scene.log, scene.exit_code = gateway.communicate()[1], gateway.returncode
        return scene


def add_view(scene, name):
    try:
        scene.views[name], scene.seen[name] = VIEWS[name](scene), []
    except pytest.skip.Exception as reason:
        scene.missing[name] = str(reason)


def panel_of(scene, query):
    """A scrape that times out leaves every query empty until the next, so this waits for one."""
    text = query.replace("$device", ".*").replace("$asset", ".*")
    with suppress(AssertionError):
        return scene.query(text) if "remaining" in query else wait_for(lambda: scene.query(text))


def play(scene, agent):
    def look_for(wanted):
        for name, view in scene.views.items():
            try:
                wait_for(lambda view=view: view() == wanted)
            except AssertionError:
                scene.seen[name].append(view())
            else:
                scene.seen[name].append(wanted)

    look_for(ALARM)
    if "prometheus" in scene.views:
        board = json.loads((plant.CONFIGS / "grafana-dashboard.json").read_text())
        queries = [target["expr"] for panel in board["panels"] for target in panel["targets"]]
        scene.panels = {query: panel_of(scene, query) for query in queries}
    agent.kill()
    look_for(BAD)
    scene.broker.stop()
    scene.broker.start()
    agent.start()
    look_for(ALARM)


@pytest.mark.parametrize("client", VIEWS)
def test_it_sees_the_alarm_then_bad_quality_and_recovers_after_a_broker_restart(scene, client):
    if client in scene.missing:
        pytest.skip(scene.missing[client])
    assert scene.seen[client] == [ALARM, BAD, ALARM]


def test_a_mail_says_what_is_wrong_what_to_do_and_where_to_look(scene):
    body = scene.mail.expect("Alarm on line3/gearbox1: outer race")
    assert "Why: impacts at 10" in body
    assert "What to do: " in body
    assert "http://dashboard.plant.example:8050/asset?name=line3/gearbox1" in body


def test_the_gateway_stops_cleanly_and_has_logged_no_secret(scene):
    assert scene.exit_code == 0
    assert "no connection" in scene.log
    assert not any(word in scene.log for word in ("secret-token", "shift@", "Traceback"))


def test_promtool_finds_no_fault_with_the_metrics(scene):
    command = [plant.program("promtool"), "check", "metrics"]
    result = subprocess.run(command, input=scene.metrics, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")


def test_every_query_of_the_grafana_dashboard_runs_and_finds_its_metric(scene):
    if "prometheus" in scene.missing:
        pytest.skip(scene.missing["prometheus"])
    for query, result in scene.panels.items():
        # A few seconds of running give no remaining life.
        assert result or (result == [] and "remaining" in query), query


def test_the_agent_follows_a_drive_and_names_nothing_false_once_it_is_cut_off(
    broker, subscriber, tmp_path
):
    # At the higher speed, the outer race strikes where the inner race would at the configured one.
    port, registers, speeds = free_port(), [0] * 40 + [17_800], {0: 1780, 12: 1780, 13: 2688}
    source = {"type": "simulated", "seed": 1, "pace": 8, "rpm_at_s": speeds}
    source["faults"] = [{"fault": "outer_race"}]
    asset = MOTOR | {"source": source, "rpm_topic": "plc/speed", "delays": {"clear_windows": 3}}
    modbus = {"host": "127.0.0.1", "port": port, "register": 40}
    feed = {"topic": "plc/speed", "modbus": modbus, "scale": 0.1, "every_s": 0.05}

    def names_since(first):
        faults = subscriber.payloads("/fault")[first:]
        return {finding["fault"] for fault in faults for finding in fault["findings"]}

    with (
        AgentProcess(tmp_path, broker.url, {"fan": asset}),
        plant.gateway(tmp_path, broker.url, inputs=[feed]),
    ):
        with plant.drive(port, registers):
            subscriber.expect("/telemetry", lambda sent: sent["start_s"] >= 11, rpm=1780)
            registers[40] = 26_880
            followed = subscriber.expect("/telemetry", rpm=2688, label="outer_race")
            subscriber.expect("/telemetry", lambda sent: sent["seq"] > followed["seq"] + 6)
            wait_for(lambda: names_since(-1) - {"unknown"} == {"outer_race"})
            before = len(subscriber.payloads("/fault"))
        subscriber.expect("/status", lambda sent: "plc/speed" in str(sent.get("problems")))
        cut = subscriber.payloads("/telemetry")[-1]["seq"]
        subscriber.expect("/telemetry", seq=cut + 10)
    assert names_since(before - 1) <= {"outer_race", "unknown"}
