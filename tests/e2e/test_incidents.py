"""A few of the planted incidents, scaled down. scripts/incidents has all of them."""

from concurrent.futures import ThreadPoolExecutor

from incidents.applications import shop
from incidents.scene import Lengths, record
from incidents.scoring import score
from support import dotnet

# These outrank whatever a loaded machine adds to them.
NAMES = ["deadlock", "unhandled-exception", "frozen"]
SHORT = Lengths(warm_up=2, normal=4, fault=10)


def test_the_first_incident_is_the_planted_one(tmp_path):
    cases = {case.name: case for case in shop.CASES}

    def play(name):
        record(cases[name], dotnet.installed(), tmp_path / name, SHORT)
        return score(tmp_path / name)

    with ThreadPoolExecutor(len(NAMES)) as pool:
        mistakes = dict(zip(NAMES, pool.map(play, NAMES)))
    assert mistakes == dict.fromkeys(NAMES)
