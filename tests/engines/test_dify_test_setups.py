"""What a Dify test sets up must be met, and what it overlooks must be said."""

import json

import pytest
from dify_building import answer, chain, classifier, extractor, iteration, judge, request, run, script, tool

from exports import MODEL, block, dify, end, llm, start, template
from flowassay.errors import InputError

TEXT, ASK = start(q="paragraph"), llm("ask", "Reply to {{#start.q#}}")
HI = {"input": {"q": "my lamp"}}
ASKED = chain(TEXT, ASK, end("ask.text"))


def with_data(node, **settings):
    return node | {"data": node["data"] | settings}


@pytest.mark.parametrize("mode", ["chat", "completion"])
@pytest.mark.parametrize(
    "when, found", [("lamp", True), ("Be strict", True), ("bad service", False), ("Complaint", False)]
)
def test_a_classifiers_when_sees_only_the_question_and_the_instruction(mode, when, found):
    node = classifier("start.q", "Complaint", "Other")
    node = with_data(node, instruction="Be strict", model=MODEL | {"mode": mode})
    app = dify([TEXT, node, end("start.q"), end("start.q", "other")], "start sort:1 end", "sort:2 other")
    trace = run(app, **HI, ai=[{"when": when, "choice": "Complaint"}, {"choice": "Other"}])
    assert trace.ran[-1] == ("end" if found else "other")


def test_a_classifiers_when_sees_its_memory(tmp_path):
    node = with_data(classifier("sys.query", "A", "B"), memory={"window": {"enabled": True, "size": 5}})
    app = dify([start(), node, answer("b")], "start sort:2 answer", mode="advanced-chat")
    test = {"query": "yes", "ai": [{"when": "lamp", "choice": "B"}], "outputs": {"answer": "b"}}
    assert judge(tmp_path, app, history=[{"query": "my lamp", "answer": "Broken?"}], **test)
    assert judge(tmp_path, app, **test).status == "inconclusive"


@pytest.mark.parametrize("mode", ["prompt", "function_call"])
@pytest.mark.parametrize("when, status", [("lamp", "passed"), ("San Francisco", "inconclusive")])
def test_an_extractors_when_does_not_see_difys_examples(tmp_path, mode, when, status):
    app = chain(TEXT, extractor("start.q", mode, city="string"), end("pick.city"))
    ai = [{"when": when, "fields": {"city": "X"}}]
    assert judge(tmp_path, app, **HI, ai=ai, outputs={"out": "X"}).status == status


def test_a_when_inside_an_iteration_sees_each_item(tmp_path):
    pick = extractor("each.item", n="number") | {"parentId": "each"}
    items = script("return {'out': ['one', 'two']}", "array[string]")
    nodes = [TEXT, items, *iteration("code.out", "pick.n"), pick, end("each.output")]
    ai = [{"when": "one", "fields": {"n": 1}}, {"when": "two", "fields": {"n": 2}}]
    assert judge(tmp_path, dify(nodes, "start code each end", "first pick"), ai=ai, outputs={"out": [1, 2]})


@pytest.mark.parametrize(
    "test, status",
    [
        ({"expect": []}, "failed"),
        ({"outputs": {"out": "my lamp"}}, "inconclusive"),
        ({"expect": [], "runs": ["Search"]}, "failed"),
        ({"runs": ["Search"]}, "passed"),
        ({"expect": [{"service": "tool", "target": "Search"}]}, "passed"),
        ({"expect": [], "data": {"tool": {"Search": "x"}}}, "failed"),
        ({"expect": [], "data": {"nodes": {"Search": {"text": "x"}}}}, "failed"),
        ({"outputs": {"out": "my lamp"}, "data": {"tool": {"Search": "x"}}}, "passed"),
    ],
)
def test_a_call_to_a_tool_does_not_pass_unnoticed(tmp_path, test, status):
    verdict = judge(tmp_path, chain(TEXT, tool(), end("start.q")), **HI | test)
    assert verdict.status == status
    assert ('"Search"' in verdict.text()) == (status != "passed")


def test_a_tool_that_is_given_made_up_text_is_still_unwanted(tmp_path):
    app = chain(TEXT, ASK, tool(q="{{#ask.text#}}"), end("start.q"))
    verdict = judge(tmp_path, app, {"tool": {"Search": "x"}}, **HI, expect=[])
    assert verdict.reasons == ['"Search": the call to the tool Search was not asked for.']


@pytest.mark.parametrize(("ai", "status"), [([], "inconclusive"), ([{"choice": "A"}], "passed")])
def test_a_tool_that_a_made_up_choice_skipped_is_not_shown_to_be_skipped(tmp_path, ai, status):
    nodes = [TEXT, classifier("start.q", "A", "B"), tool(), end("start.q")]
    app = dify(nodes, "start sort:1 end", "sort:2 search end")
    assert judge(tmp_path, app, {"tool": {"Search": "x"}}, **HI, ai=ai, expect=[]).status == status


@pytest.mark.parametrize("method", ["get", "post"])
def test_a_requests_headers_are_held_to(tmp_path, method):
    def app(tenant):
        signed = {"type": "api-key", "config": {"type": "bearer", "api_key": "opensesame"}}
        sent = request("https://a.example/", method, headers=f"X-Tenant: {tenant}", authorization=signed)
        return chain(TEXT, sent, end("start.q"))

    headers = {"x-tenant": "acme", "authorization": "Bearer [hidden]"}
    call = {"service": "http", "target": "https://a.example/", "values": {"method": method.upper()}}
    test = {"fixtures": {"http": {"https://a.example/": "ok"}}, "expect": [call | {"headers": headers}], **HI}
    assert judge(tmp_path, app("acme"), **test)
    text = judge(tmp_path, app("other"), **test).text()
    assert '"Web": the http to https://a.example/: the header x-tenant is "other"' in text
    assert json.dumps(headers | {"x-tenant": "other"})[1:-1] in text and "opensesame" not in text


@pytest.mark.parametrize("prompt, status", [("Reply to {{#start.q#}}", "passed"), ("Reply", "inconclusive")])
def test_a_reply_that_only_another_nodes_prompt_fits_is_not_met(tmp_path, prompt, status):
    nodes = [TEXT, classifier("start.q", "A"), llm("ask", prompt), end("ask.text")]
    ai = [{"choice": "A"}, {"when": "lamp", "text": "Sorry"}]
    verdict = judge(tmp_path, dify(nodes, "start sort:1 ask end"), **HI, ai=ai, runs=["End"])
    assert verdict.status == status
    assert verdict or ('No prompt contained "lamp"' in verdict.text() and '"Sort", "Ask"' in verdict.text())


def test_a_lost_variable_is_named_as_the_cause(tmp_path):
    ai, lost = [{"when": "lamp", "text": "{}"}], llm("ask", "Reply")
    parse = script("return {'out': json.loads(t)}", t="ask.text")
    for app in (chain(TEXT, lost, end("ask.text")), chain(TEXT, lost, parse, end("code.out"))):
        text = judge(tmp_path, app, **HI, ai=ai, outputs={"out": "{}"}).text()
        assert "INCONCLUSIVE" in text and 'No prompt contained "lamp"' in text and "Give that" not in text
    picked = chain(TEXT, extractor("start.q", amount="number"), end("pick.amount"))
    verdict = judge(tmp_path, picked, **HI, ai=[{"fields": {"total": 1}}], outputs={"out": 1})
    assert "ai gives total, which this node does not ask for" in verdict.reasons[0]


def searching(mode="multiple", datasets=("d1",), **settings):
    node = block(
        "find", "knowledge-retrieval", query_variable_selector=["start", "q"], dataset_ids=list(datasets),
        retrieval_mode=mode, multiple_retrieval_config=settings,
    )  # fmt: skip
    listed = template("t", "{% for p in found %}{{ p.content }}{% endfor %}", found="find.result")
    return chain(TEXT, node, listed, end("t.output"))


PASSAGES = [{"content": "a", "metadata": {"score": 0.2}}, {"content": "b", "score": 0.5}, "c"]


@pytest.mark.parametrize(
    "app, found",
    [
        (searching(top_k=4, score_threshold=None), "cba"),
        (searching(top_k=1), "c"),
        (searching(top_k=4, score_threshold=0.5), "cb"),
        (searching("single", top_k=1), "cba"),
        (searching(datasets=["<your dataset>"]), "cba"),
    ],
)
def test_a_search_follows_its_settings(tmp_path, app, found):
    assert judge(tmp_path, app, {"knowledge": {"Find": PASSAGES}}, **HI, outputs={"out": found})


def test_a_filtered_search_does_not_pass_on_passages_that_it_might_drop(tmp_path):
    app, test = searching(), HI | {"outputs": {"out": "a"}}
    node = next(each["data"] for each in app["workflow"]["graph"]["nodes"] if each["id"] == "find")
    only = {"conditions": [{"name": "year", "comparison_operator": "is", "value": "2027"}]}
    node |= {"metadata_filtering_mode": "disabled", "metadata_filtering_conditions": only}
    assert judge(tmp_path, app, {"knowledge": {"Find": ["a"]}}, **test)
    node["metadata_filtering_mode"] = "manual"
    verdict = judge(tmp_path, app, {"knowledge": {"Find": ["a"]}}, **test)
    assert verdict.status == "inconclusive" and "metadata filter" in verdict.reasons[0]
    assert judge(tmp_path, app, {"nodes": {"Find": {"result": ["a"]}}}, **test)


@pytest.mark.parametrize(
    ("words", "side", "status"),
    [
        ("sofa\nLamp", "inputs_config", "inconclusive"),
        ("lamp", "outputs_config", "inconclusive"),
        ("sofa\n", "inputs_config", "passed"),
    ],
)
def test_a_reply_that_moderation_would_replace_does_not_pass(tmp_path, words, side, status):
    app, config = chain(TEXT, end("start.q")), {"keywords": words, side: {"enabled": True}}
    moderation = {"enabled": True, "type": "keywords", "config": config}
    app["workflow"]["features"] = {"sensitive_word_avoidance": moderation}
    assert judge(tmp_path, app, **HI, outputs={"out": "my lamp"}).status == status


def test_a_search_needs_a_dataset_and_takes_from_each(tmp_path):
    test = HI | {"outputs": {"out": "ab"}}
    assert judge(
        tmp_path, searching(datasets=["d1", "d2"]), {"knowledge": {"d1": ["a"], "d2": ["b"]}}, **test
    )
    verdict = judge(tmp_path, searching(datasets=[]), {"knowledge": {"Find": ["a", "b"]}}, **test)
    assert verdict.status == "inconclusive" and "no dataset" in verdict.reasons[0]
    assert verdict.trace.outputs == {"out": ""}
    assert judge(tmp_path, searching(datasets=[]), {"nodes": {"Find": {"result": ["a", "b"]}}}, **test)
    in_a_study = run(searching(datasets=[]), {"knowledge": {"Find": ["a"]}}, model=print, **HI)
    assert in_a_study.outputs == {"out": "a"}


@pytest.mark.parametrize("query, status", [("my lamp", "passed"), ("my sofa", "failed")])
def test_the_query_of_a_search_can_be_expected(tmp_path, query, status):
    expect = [{"service": "knowledge", "target": "Find", "values": {"query": query}}]
    assert judge(tmp_path, searching(), {"knowledge": {"Find": ["a"]}}, **HI, expect=expect).status == status


TWICE = chain(TEXT, ASK, llm("next", "Translate {{#ask.text#}}"), end("next.text"))
APART = chain(TEXT, ASK, llm("next", "Translate"), end("next.text"))
EACH_ITS_OWN = [{"when": "Translate", "text": "Pardon"}, {"text": "Sorry"}]


@pytest.mark.parametrize(
    "app, ai, fact, status",
    [
        (ASKED, [{"text": "ok"}], "lamp", "passed"),
        (ASKED, [{"text": "ok"}], "sofa", "failed"),
        (chain(TEXT, ASK, end("start.q")), [{"text": "la"}], "lamp", "failed"),
        (TWICE, [], "lamp", "passed"),
        (TWICE, EACH_ITS_OWN, "lamp", "passed"),
        (APART, EACH_ITS_OWN, "lamp", "failed"),
        (APART, [{"text": "ok"}], "lamp", "inconclusive"),
    ],
)
def test_ai_from_takes_a_given_text_and_follows_a_chain(tmp_path, app, ai, fact, status):
    assert judge(tmp_path, app, **HI, ai=ai, outputs={"out": {"ai_from": [fact]}}).status == status


@pytest.mark.parametrize("target", ["next", "Next"])
def test_a_failure_strikes_the_node_that_it_names(tmp_path, target):
    fail = [{"service": "llm", "target": target}]
    assert judge(tmp_path, TWICE, **HI, ai=EACH_ITS_OWN, fail=fail, stops_at="Next")
    app = chain(TEXT, request("https://a.example/"), end("web.status_code"))
    assert run(app, fail=[{"service": "http", "target": "Web"}]).steps[1].outputs["status_code"] == 503


@pytest.mark.parametrize(
    "test, message",
    [
        ({"data": {"nodes": {"Code": {"sum": [5]}}}}, 'no output "sum"'),
        ({"data": {"nodes": {"Code": {"out": 5}}}}, "of the type array"),
        ({"data": {"nodes": {"Code": {"out": ["5"]}}}}, "of the type array"),
        ({"outputs": {"out": {"mentions": []}}}, "would check nothing"),
        ({"outputs": {"out": {"a": {"ai_from": [""]}}}}, "would check nothing"),
        ({"outputs": {"out": {"mentions": "lamp"}}}, "Give a list"),
        ({"expect": [{"service": "http", "values": {"a": {"ai_from": []}}}]}, "would check nothing"),
        ({"fail": [{"service": "llm", "target": "Code"}]}, "no node that asks a model"),
        ({"fail": [{"service": "http", "target": "Code"}]}, "no URL and no HTTP node"),
        ({"fail": [{"service": "llm", "target": "ask"}], "data": {"nodes": {"Ask": {}}}}, "makes no call"),
    ],
)
def test_what_could_never_be_met_is_refused(tmp_path, test, message):
    with pytest.raises(InputError, match=message):
        judge(tmp_path, chain(TEXT, ASK, script("return {'out': [1]}", "array[number]")), **test)


def test_an_error_that_an_iteration_swallows_is_printed(tmp_path):
    nodes = [
        TEXT,
        script("return {'out': ['a', 'b']}", "array[string]"),
        *iteration("code.out", "look.out", error_handle_mode="remove-abnormal-output"),
        script("return {'other': k}", id="look", parent="each", k="each.item"),
        end("each.output"),
    ]
    verdict = judge(tmp_path, dify(nodes, "start code each end", "first look"), runs=["Look"])
    assert verdict and 'handled: "Look" failed 2 times: Output out is missing' in verdict.text()


def test_an_llm_node_takes_no_classifiers_choice(tmp_path):
    app = chain(TEXT, llm("ask", "Classify {{#start.q#}} as Complaint or Other"), end("ask.text"))
    verdict = judge(tmp_path, app, **HI, ai=[{"choice": "Other"}], outputs={"out": "Other"})
    assert verdict.status == "inconclusive"
