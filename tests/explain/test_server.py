import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from egat_medqa.ask import Answerer
from egat_medqa.errors import InputError
from egat_medqa.web.app import MAX_OPTIONS, MAX_REQUEST_BYTES, create_app

from .helpers import OPTIONS, QUESTION, request

GOOD = {"question": QUESTION, "options": OPTIONS}


def test_it_is_local_by_default(server):
    assert server.startswith("http://127.0.0.1:")
    assert request(f"{server}/api/run", Host="localhost")[0] == 200
    assert request(f"{server}/api/run", Host="elsewhere.example")[0] == 400
    assert request(f"{server}/api/ask", GOOD, **{"Content-Type": "text/plain"})[0] == 415


def test_an_ipv6_address_can_be_trusted(answerer):
    client = create_app(answerer, ["[::1]"]).test_client()
    assert [client.get("/", headers={"Host": host}).status_code for host in ("[::1]:8000", "[::2]:8000")] == [200, 400]


@pytest.mark.parametrize(
    ("route", "body", "status", "cause"),
    [
        ("ask", GOOD | {"question": " "}, 400, "the question is missing or empty"),
        ("ask", GOOD | {"options": ["One"]}, 400, "this has 1"),
        ("ask", GOOD | {"options": ["One"] * (MAX_OPTIONS + 1)}, 400, "2 to 50 options"),
        ("ask", GOOD | {"question": "x" * 50_001}, 400, "the limit is 50,000"),
        ("ask", GOOD | {"question": "x" * 5 * MAX_REQUEST_BYTES}, 413, "the limit of 1 MiB"),
        ("ask", GOOD | {"without": ["nothing"]}, 400, "is not the id"),
        ("ask", GOOD | {"colour": 1}, 400, "colour"),
        ("ask", b"{", 400, "Invalid JSON"),
        ("ask", b"[" * 100_000, 400, "Invalid JSON"),
        ("neighbours", GOOD | {"option": "Z", "edge": "1:2:3"}, 400, "no option 'Z'"),
        ("neighbours", GOOD | {"option": "A", "edge": "1:2:3"}, 400, "has no edge"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_gets_a_message_and_the_server_lives_on(server, route, body, status, cause):
    found, reply = request(f"{server}/api/{route}", body)
    assert found == status and cause in reply["error"]
    assert request(f"{server}/api/ask", GOOD)[0] == 200


def test_twenty_at_once(server, answerer):
    bodies = []
    for i in range(20):
        body = {"question": f"{'Gout' if i % 3 else 'Fever'} for {i} days?", "options": OPTIONS[i % 2 :]}
        edges = answerer.ask(**body).options[0].edges
        bodies.append(body | {"without": [edges[i % len(edges)].id] if i % 4 == 0 else []})
    with ThreadPoolExecutor(20) as pool:
        replies = list(pool.map(lambda body: request(f"{server}/api/ask", body)[1], bodies))
    for body, reply in zip(bodies, replies, strict=True):
        expected = answerer.ask(**body)
        assert (reply["question"]["text"], reply["removed"]) == (body["question"], expected.removed)
        for found, option in zip(reply["options"], expected.options, strict=True):
            assert found["probability"] == pytest.approx(option.probability, abs=1e-6)
            weights = [edge["forward"][-1][0] for edge in found["edges"]]
            assert weights == pytest.approx([edge.forward[-1][0] for edge in option.edges], abs=1e-6)


_TEXTS = st.lists(st.text(max_size=8) | st.sampled_from(["gout", "Aspirin", " ", "😀"]), max_size=6).map(" ".join)
_ANY = st.recursive(st.none() | st.floats() | _TEXTS, lambda v: st.lists(v, max_size=3) | st.dictionaries(_TEXTS, v))


@settings(max_examples=60)
@given(question=_TEXTS | _ANY, options=st.lists(_TEXTS, min_size=2, max_size=3) | _ANY)
def test_any_request_is_answered_or_refused(answerer, question, options):
    body = json.dumps({"question": question, "options": options})
    reply = create_app(answerer).test_client().post("/api/ask", data=body, content_type="application/json")
    if reply.status_code == 200:
        assert sum(option["probability"] for option in reply.json["options"]) == pytest.approx(1)
    else:
        assert reply.status_code == 400 and reply.json["error"]


def test_damaged_predictions(trained, tmp_path):
    folder = shutil.copytree(trained(), tmp_path / "run")
    (folder / "predictions-dev.jsonl").write_text('{"index": 0')
    with pytest.raises(InputError, match="is damaged"):
        create_app(Answerer(folder))
