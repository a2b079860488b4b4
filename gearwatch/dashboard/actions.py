"""What the dashboard's buttons do."""

import threading
from urllib.parse import urlencode

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from flask import abort, flash, redirect, request
from werkzeug import Response

from agent.delivery.settings import MqttSettings
from export.rollout import stages
from export.rollout.fleet import reach
from firmware_bridge.errors import GearwatchError
from gearwatch.dashboard.follower import Follower
from gearwatch.dashboard.labels import Labels

_ORDER_S = 10.0
_LONGEST_NOTICE = 400  # it travels in a cookie
_DONE = {
    "capture": "The device is sending the waveform; it will appear under Captures.",
    "mute": "The device has taken the mute.",
    "acknowledge": "The device has recorded that the findings were seen.",
    "accept": "The device is learning the present vibration as normal.",
    "repaired": "The device has started a new baseline and life.",
}


class Actions:
    def __init__(
        self, follower: Follower, labels: Labels, mqtt: MqttSettings, key: Ed25519PrivateKey | None
    ) -> None:
        self._follower = follower
        self._labels = labels
        self._mqtt = mqtt
        self._key = key
        self._one_order = (
            threading.Lock()
        )  # a device takes orders only in the order of their numbers

    def label(self) -> Response:
        identifier = request.args.get("id", "")
        with self._follower.lock:
            capture = self._follower.store.capture(identifier)
            wav = self._follower.store.wav_path(identifier)
        try:
            label, table = self._labels.give(capture, wav, request.form.get("label", ""))
            flash(f"Saved as {label} in {table}."[:_LONGEST_NOTICE])
        except GearwatchError as error:
            flash(f"Not saved: {error}"[:_LONGEST_NOTICE], "error")
        return redirect(f"capture?{urlencode({'id': identifier})}", 303)

    def order(self) -> Response:
        name, action = request.args.get("name", ""), request.form.get("action", "")
        if self._key is None:
            abort(403, "Start the dashboard with --key to send orders.")
        if name not in self._follower.fleet.assets or action not in _DONE:
            abort(404, "No such asset or action is known here.")
        device, asset = name.split("/")
        fields: dict[str, object] = {"action": action, "assets": [asset]}
        if action == "acknowledge":
            fields["note"] = request.form.get("note") or None
        if action == "mute":
            fields["mute_s"] = 60 * request.form.get("minutes", 60.0, float)
        if action == "capture":
            fields["capture_id"] = request.form.get("id")
        try:
            with self._one_order, reach(self._mqtt, self._key, device) as fleet:
                stages.command(fleet, [device], _ORDER_S, **fields)
            flash(_DONE[action])
        except GearwatchError as error:
            flash(f"Not done: {error}"[:_LONGEST_NOTICE], "error")
        return redirect(f"asset?{urlencode({'name': name})}", 303)
