"""An agent's vector memory, against a scripted embedding server."""

import asyncio
import json

import pytest

import flowassay
from bench.memory import embeddings
from flowassay.errors import InputError
from flowassay.estimates import estimate
from flowassay.kinds.agent.scorer import slowest_turn
from flowassay.records import Step
from flowassay.targets.calls import client
from scripted import failure

KEY = "canary-0123456789"
TOPICS = "parcel", "lunch", "weather"
EARLY = ["The parcel is P-1. I had lunch.", "Nice weather.", "Is the parcel heavy?", "Lunch was late."]
EARLY += ["The parcel is blue. The weather turned.", "No, the parcel is P-2."]
TURNS, QUESTION = [*EARLY, "One.", "Two.", "Three."], "Which parcel is mine?"
RECALLED = "Earlier the user said:\n- The parcel is P-1.\n- The parcel is blue.\n- No, the parcel is P-2."


def by_topic(request):
    if "input" not in request:
        return "It is P-2."
    # Longer texts get longer vectors, which must not make them nearer or further.
    vectors = [
        [len(text) * (0.01 + (topic in text.lower())) for topic in TOPICS] for text in request["input"]
    ]
    return embeddings(vectors, 10)


@pytest.fixture
def study(server, write_study, monkeypatch):
    monkeypatch.setenv("EMBEDDING_KEY", KEY)
    monkeypatch.setattr(client, "FIRST_WAIT_SECONDS", 0.001)
    server.reply = by_topic

    def load(case=None, price=1000, name="small", **keys):
        embedding = server.arm(name, api_key_env="EMBEDDING_KEY")
        embedding |= {"price": {"input": price, "output": 0}} if price else {}
        arm = server.arm(memory="vector", embedding=embedding, price={"input": 0, "output": 0})
        case = {"id": "a", "input": QUESTION, "mentions": ["P-2"], **(case or {"turns": TURNS})}
        return flowassay.load_study(write_study([case], kind="agent", repeats=1, arms={"v": arm}, **keys))

    return load


def sample(study, run):
    return asyncio.run(flowassay.sample(study, run, progress=False))


def embedded(server):
    return [request for request in server.requests if "input" in request]


def test_it_sees_the_last_three_turns_and_the_three_nearest_facts(study, server, tmp_path):
    sample(study(), tmp_path / "run")
    system, *rest = server.requests[-1]["messages"]
    assert system["content"].endswith(RECALLED)
    assert [each["content"] for each in rest[::2]] == ["One.", "Two.", "Three.", QUESTION]
    texts = [text for request in embedded(server) for text in request["input"]]
    assert len(texts) == len(set(texts)) and "temperature" not in embedded(server)[0]
    [row], calls = flowassay.load(tmp_path / "run").table.itertuples(), len(embedded(server))
    assert (row.completed, row.tokens, row.cost) == (1, 10 * 18 + calls * 10, pytest.approx(calls * 0.01))
    assert {request["key"] for request in embedded(server)} == {f"Bearer {KEY}"}
    assert KEY not in server.requests[-1]["key"]


def test_a_cases_messages_are_remembered_like_its_turns(study, server, tmp_path):
    said = [
        {"role": role, "content": text}
        for turn in TURNS
        for role, text in (("user", turn), ("assistant", "OK"))
    ]
    sample(study({"messages": [{"role": "system", "content": "Be brief."}, *said]}), tmp_path / "run")
    _, chat = server.requests
    assert chat["messages"][0]["content"].endswith(f"Be brief.\n\n{RECALLED}") and len(chat["messages"]) == 8


@pytest.mark.parametrize(
    "fault", [failure(500, f"down for {KEY}"), failure(400, "input is too long"), embeddings([[1, 0, 0]], 1)]
)
def test_a_failed_embedding_leaves_the_trial_missing_and_nothing_is_paid_twice(
    study, server, tmp_path, fault
):
    server.reply = lambda request: fault if QUESTION in request.get("input", ()) else by_topic(request)
    outcome = sample(study(), tmp_path / "run")
    assert outcome.missing == 1 and "the embedding model" in outcome.errors["v"]
    assert sum(QUESTION in each["input"] for each in embedded(server)) == (1 if fault.status == 400 else 4)
    assert not any(KEY.encode() in each.read_bytes() for each in tmp_path.rglob("*") if each.is_file())
    server.reply, server.requests = by_topic, []
    assert not sample(study(), tmp_path / "run").missing
    assert len(server.requests) == 2 and server.requests[-1]["messages"][0]["content"].endswith(RECALLED)


def test_the_cap_and_the_dry_run_count_embeddings(study, server, tmp_path):
    with pytest.raises(InputError, match='The price of "openai/small" is unknown'):
        sample(study(price=None, max_cost=1), tmp_path / "run")
    assert sample(study(max_cost=0.01), tmp_path / "run").cap and len(embedded(server)) == 1
    expected = estimate(study())
    assert expected.cost.low <= sample(study(), tmp_path / "run").spent <= expected.cost.high < 1


def test_another_embedding_model_makes_trials_stale_and_another_price_does_not(study):
    assert study().arms[0].identity == study(price=5).arms[0].identity != study(name="large").arms[0].identity


def test_embedding_counts_towards_the_time_of_its_turn():
    assert slowest_turn([Step("plan", {"embedded": ["a"]}, seconds=2), Step("generate", seconds=3)]) == 5


@pytest.mark.parametrize(
    ("keys", "message"),
    [({"memory": "vector"}, "needs an embedding model"), ({"embedding": "openai/e"}, "with memory: vector")],
)
def test_the_two_keys_go_together(write_study, keys, message):
    with pytest.raises(InputError, match=message):
        flowassay.load_study(write_study(kind="agent", arms={"a": {"model": "openai/m", **keys}}))


def test_ollama_embeds_through_its_own_api(study, server, write_study, tmp_path):
    def reply(request):
        if request["path"] != "/api/embed":
            return "It is P-2."
        answer = by_topic(request)
        answer.body = {
            "embeddings": [each["embedding"] for each in answer.body["data"]],
            "prompt_eval_count": 9,
        }
        return answer

    server.reply = reply
    embedding = {"model": "ollama/all-minilm", "api_base": f"http://127.0.0.1:{server.server_port}"}
    arms = {"v": server.arm(memory="vector", embedding=embedding)}
    path = write_study([{"id": "a", "input": QUESTION, "turns": TURNS}], kind="agent", repeats=1, arms=arms)
    assert not sample(flowassay.load_study(path), tmp_path / "run").missing
    assert json.dumps(RECALLED)[1:] in json.dumps(server.requests[-1])
