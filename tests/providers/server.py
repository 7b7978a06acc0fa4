"""One loopback server for every provider. Its models are always right, once they have had room to think."""

import json

from flowassay.prices import listed
from providers.formats import Chat, Reply, Responses, format_of
from providers.rules import objections
from scripted import Raw, ScriptedServer

ANSWER = {"answer": "right"}
THINKING_TOKENS = 5000
# Where a reply stops if the request gives no limit.
DEFAULT_LIMITS = {"bedrock": 4096, "deepseek": 4096}


class Providers(ScriptedServer):
    """Stands in for one model at a time. `ending` forces how its replies end, and `asked` keeps what was accepted."""

    def __init__(self):
        super().__init__()
        self.reply, self.ending = self._answer, None
        self.asked, self.refused = [], []

    def serve(self, name, like=None, **entry):
        """Become this model, with the rules of its provider or of the one that it is `like`. Gives an arm's keys."""
        prefix, _, self.model = name.partition("/")
        self.provider, self.entry = like or prefix, listed(name) | entry
        self.asked, self.refused, self.ending = [], [], None
        return {"model": name, "api_base": f"http://127.0.0.1:{self.server_port}"}

    def _answer(self, body):
        if not (form := format_of(body["path"], body)):
            return Raw({"error": "not found"}, 404)
        asked = form.read(body)
        if problem := next(objections(self.provider, self.model, self.entry, form, body, asked), None):
            self.refused.append(problem)
            return Raw(
                {"message": problem, "error": {"type": "invalid_request_error", "message": problem}}, 400
            )
        self.asked.append(asked)
        written = form.write(self._reply(asked, form), self.provider) | {"model": self.model}
        if body.get("stream"):
            return Raw(Chat.streamed(written), headers={"content-type": "text/event-stream"})
        return Raw(written)

    def _reply(self, asked, form):
        most = self.entry.get("max_output_tokens", 128_000)
        thinks = bool(self.entry.get("supports_reasoning"))
        tokens = THINKING_TOKENS if thinks and most > THINKING_TOKENS else 40
        limit = asked.limit or (most if form is Responses else DEFAULT_LIMITS.get(self.provider, most))
        if self.ending:
            return Reply(ending=self.ending)
        if limit < tokens:
            return Reply("" if thinks else '{"ans', "length", thinks=thinks, tokens=limit)
        if (
            "json_tool_call" in asked.tools
        ):  # litellm's way to a schema, where the provider has none of its own.
            return Reply(tool="json_tool_call", arguments=ANSWER, thinks=thinks, tokens=tokens)
        if "track" in asked.tools and "shipped" not in asked.history:
            return Reply(tool="track", thinks=thinks, tokens=tokens)
        return Reply(json.dumps(ANSWER), thinks=thinks, tokens=tokens)
