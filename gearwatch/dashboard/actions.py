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
from gearwatch.dashboard.timeline import deed_in_words

_ORDER_S = 10.0
_LONGEST_NOTICE = 400  # it travels in a cookie
_ACTIONS = ("capture", "mute", "acknowledge", "accept", "repaired")
_WHAT_FOLLOWS = {
    "capture": " It will appear under Captures.",
    "accept": " The device is learning it, and keeps the life.",
    "repaired": " The device has started a new baseline and life, and any mute has ended.",
}


class Actions:
    def __init__(
        self, follower: Follower, labels: Labels, mqtt: MqttSettings, key: Ed25519PrivateKey | None
    ) -> None:
        self._follower = follower
        self._labels = labels
        self._mqtt = mqtt
        self._key = key
        # A device takes orders only in the order of their numbers.
        self._one_order = threading.Lock()

    def label(self) -> Response:
        """Save or remove a capture's label. A typed label wins over the button's proposal."""
        query, form = request.args.to_dict(), request.form
        with self._follower.lock:
            capture = self._follower.captures.store.capture(query.get("id", ""))
            wav = self._follower.captures.store.wav_path(capture.id)
        text = form.get("label", "").strip() or form.get("proposal", "")
        try:
            if "remove" in form:
                _tell(f"The label is removed from {self._labels.remove(capture, wav)}.")
            elif "sure" not in form and self._labels.near_miss(text):
                query["typed"] = text
            else:
                label, table, left_out_s = self._labels.give(capture, wav, text)
                said = f"Saved as {label} in {table}."
                if round(left_out_s, 3):
                    said += f" {left_out_s:.1f} s of it are left out, since another row has them."
                _tell(said)
        except GearwatchError as error:
            _tell(f"Nothing was changed: {error}", "error")
        return redirect(f"capture?{urlencode(query)}", 303)

    def order(self) -> Response:
        name, action = request.args.get("name", ""), request.form.get("action", "")
        if self._key is None:
            abort(403, "Start the dashboard with --key to send orders.")
        if name not in self._follower.fleet.assets or action not in _ACTIONS:
            abort(404, "No such asset or action is known here.")
        device, asset = name.split("/")
        note = request.form.get("note", "").strip() or None
        mute_s = 60 * request.form.get("minutes", 60.0, float) if action == "mute" else 0.0
        fields = {"action": action, "assets": [asset], "note": note, "mute_s": mute_s}
        stored_id = request.form.get("id") if action == "capture" else None
        try:
            with self._one_order, reach(self._mqtt, self._key, device) as fleet:
                stages.command(fleet, [device], _ORDER_S, capture_id=stored_id, **fields)
        except GearwatchError as error:
            _tell(f"Failed: {error}", "error")
        else:
            _tell(f"{deed_in_words(action, mute_s)}.{_WHAT_FOLLOWS.get(action, '')}")
        return redirect(f"asset?{urlencode({'name': name})}", 303)


def _tell(text: str, kind: str = "done") -> None:
    flash(text[:_LONGEST_NOTICE], kind)
