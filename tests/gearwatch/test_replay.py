"""The payloads of a replay stay as they were, field for field. See tests/replay.py."""

import re
from pathlib import Path

import pytest

from tests import replay

DATA = Path(__file__).parents[3] / "shared" / "data"
NUMBER = re.compile(r"-?\d+(?:\.\d+)?(?:e[-+]\d+)?")


def differences(kept, found, place=""):
    """Another processor or NumPy may change a last digit, so numbers need only be near."""
    if isinstance(kept, dict) and isinstance(found, dict) and kept.keys() == found.keys():
        pairs = [(f"{place}/{key}", kept[key], found[key]) for key in kept]
    elif isinstance(kept, list) and isinstance(found, list) and len(kept) == len(found):
        pairs = [(f"{place}/{n}", *pair) for n, pair in enumerate(zip(kept, found, strict=True))]
    else:
        return [] if is_near(kept, found) else [(place, kept, found)]
    return [one for inner, *pair in pairs for one in differences(*pair, inner)]


def is_near(kept, found):
    if type(kept) is type(found) is float:
        return found == pytest.approx(kept, rel=0.002, abs=1.1 * last_digit(str(kept)))
    if type(kept) is type(found) is str and NUMBER.sub("", kept) == NUMBER.sub("", found):
        pairs = zip(NUMBER.findall(kept), NUMBER.findall(found), strict=True)
        return all(abs(float(a) - float(b)) <= 1.1 * last_digit(a) for a, b in pairs)
    return type(kept) is type(found) and kept == found


def last_digit(number):
    return 10.0 ** -len(number.partition(".")[2])


def test_simulated_machines_give_the_kept_payloads(tmp_path):
    assert differences(replay.kept("simulated"), replay.simulated_replay(tmp_path)) == []


@pytest.mark.skipif(not DATA.is_dir(), reason="the public recordings are not beside the checkout")
def test_real_recordings_give_the_kept_payloads(tmp_path):
    assert differences(replay.kept("real"), replay.real_replay(tmp_path, DATA)) == []
