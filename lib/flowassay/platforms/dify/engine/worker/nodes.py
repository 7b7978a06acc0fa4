"""Building graphon's nodes, with the parent in place of all that lies outside the engine."""

import json
from base64 import b64decode, b64encode
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from typing import Any

import httpx
from graphon.dsl.code_runtime import _RESULT_TAG, SandboxCodeExecutionError, _parse_json_object_result
from graphon.dsl.entities import DslCodeSettings
from graphon.dsl.node_factory import _code_limits
from graphon.entities.base_node_data import BaseNodeData
from graphon.enums import NodeExecutionType, WorkflowNodeExecutionStatus
from graphon.file.enums import FileTransferMethod
from graphon.file.file_manager import file_manager
from graphon.http.response import HttpResponse
from graphon.node_events.base import NodeRunResult
from graphon.nodes.base.node import Node
from graphon.nodes.code.exc import OutputValidationError
from graphon.nodes.http_request.config import build_http_request_config
from graphon.nodes.tool.entities import ToolNodeData
from graphon.runtime.init_params import InitParams
from graphon.runtime.runtime_state import RuntimeState
from graphon.template_rendering import TemplateRenderError
from graphon.variables.template_resolution import convert_template
from graphon.workflow_type_encoder import WorkflowRuntimeTypeConverter

from .files import Files
from .models import Memory, Model
from .serving import Message, Parent

as_json = WorkflowRuntimeTypeConverter().value_to_json_encodable_recursive

_CODE_LIMITS = _code_limits(DslCodeSettings())
_HTTP_LIMITS = build_http_request_config()


class Unusable(Exception):
    """graphon refuses a node's settings."""

    def __init__(self, node: str, reason: str) -> None:
        super().__init__(reason)
        self.node = node


@dataclass
class Scripts:
    parent: Parent
    node: str
    outputs: Collection[str]

    def execute(self, *, language: str, code: str, inputs: Mapping[str, Any]) -> Mapping[str, Any]:
        text = self._run(language, code, inputs, SandboxCodeExecutionError)
        result = _parse_json_object_result(f"{_RESULT_TAG}{text}{_RESULT_TAG}")
        if result.keys() != set(self.outputs):  # graphon's own messages do not say what was returned.
            missing = [name for name in self.outputs if name not in result]
            fault = f"Output {missing[0]} is missing" if missing else "Not all output parameters are declared"
            raise OutputValidationError(f"{fault}. The script returned {', '.join(result) or 'no key'}.")
        return result

    def is_execution_error(self, error: Exception) -> bool:
        return True

    def render_template(self, template: str, variables: Mapping[str, Any]) -> str:
        return self._run("jinja2", template, variables, TemplateRenderError)

    def _run(self, language: str, code: str, inputs: Mapping[str, Any], failure: type[Exception]) -> str:
        reply = self.parent.ask(
            "script", self.node, language=language, code=code, inputs=as_json(dict(inputs))
        )
        if "error" in reply:
            raise failure(reply["error"])
        return reply["text"]


class Web:
    max_retries_exceeded_error = httpx.TooManyRedirects
    request_error = httpx.RequestError

    def __init__(self, parent: Parent, node: str) -> None:
        self.parent, self.node = parent, node
        for method in ("get", "head", "post", "put", "delete", "patch"):
            setattr(self, method, partial(self._send, method))

    def _send(self, method: str, url: str, **given: Any) -> HttpResponse:
        parts = {key: given.get(key) for key in ("data", "files", "json", "content", "headers", "params")}
        request = httpx.Request(method, url, **parts)
        content = b64encode(request.read()).decode()
        sent = {"method": request.method, "url": str(request.url), "headers": dict(request.headers)}
        reply = self.parent.ask("http", self.node, **sent, content=content)
        body = b64decode(reply["content"])
        return HttpResponse(status_code=reply["status"], headers=reply["headers"], content=body, url=url)


class StandIn(Node[BaseNodeData]):
    """A node whose outputs come from the parent. Its `arguments` are as a tool's parameters are."""

    node_type = "stand-in"
    factory: "Factory"

    @classmethod
    def version(cls) -> str:
        return "1"

    @property
    def retry(self) -> bool:
        return self.node_data.retry_config.retry_enabled

    def _run(self) -> NodeRunResult:
        pool, inputs = self.runtime_state.variable_pool, {}
        for name, given in self.node_data["arguments"].items():
            value = given.get("value")
            if given.get("type") != "variable":
                inputs[name] = convert_template(pool, value).text if isinstance(value, str) else value
            elif (found := pool.get(value)) is not None:
                inputs[name] = as_json(found.value)
            elif given.get("required"):
                raise ValueError(f"Variable {'.'.join(value)} not found")
        reply = self.factory.parent.ask("node", self.id, inputs=inputs)
        if "error" in reply:
            return NodeRunResult(
                status=WorkflowNodeExecutionStatus.FAILED, inputs=inputs, error=reply["error"]
            )
        revived = partial(self.factory.files.revived, method=FileTransferMethod.TOOL_FILE)
        return NodeRunResult(
            status=WorkflowNodeExecutionStatus.SUCCEEDED,
            inputs=inputs,
            outputs={name: revived(value) for name, value in reply["outputs"].items()},
            edge_source_handle=reply["branch"],
        )


@dataclass
class Factory:
    parent: Parent
    files: Files
    history: list[Message]
    init_params: InitParams
    runtime_state: RuntimeState

    def with_runtime_state(self, runtime_state: RuntimeState) -> "Factory":
        return replace(self, runtime_state=runtime_state)

    def with_graph_config(self, graph_config: Mapping[str, Any]) -> "Factory":
        return replace(self, init_params=self.init_params.model_copy(update={"graph_config": graph_config}))

    def validate_node(self, config: Message) -> NodeExecutionType:
        return self._checked(config)[2]

    def create_node(self, config: Message) -> Node:
        kind, data, role = self._checked(config)
        services = self._services(config["id"], data)
        node = kind(
            config["id"], data, init_params=self.init_params, runtime_state=self.runtime_state, **services
        )
        if kind is StandIn:
            node.factory, node.execution_type = self, role
        return node

    def _checked(self, config: Message) -> tuple[type[Node], Any, NodeExecutionType]:
        data = config["data"]
        if data.type == "document-extractor":
            import_module(".documents", __package__)
        versions = Node.get_node_type_classes_mapping()[data.type]
        kind = versions.get(data.version) or versions["latest"]
        try:
            if tool := data.get("tool"):
                ToolNodeData.model_validate(tool)
            return (
                kind,
                kind.validate_node_data(data),
                NodeExecutionType(data.get("role") or kind.execution_type),
            )
        except Exception as error:
            raise Unusable(config["id"], complaint(error)) from None

    def _material(self, data: Any, memory: Memory | None) -> list[str]:
        if data.type == "llm":
            return []
        pool = self.runtime_state.variable_pool
        question = pool.get(
            data.query if data.type == "parameter-extractor" else data.query_variable_selector
        )
        instruction = convert_template(pool, data.instruction or "").text
        return [question.text if question else "", instruction, *(memory.recalled if memory else ())]

    def _services(self, name: str, data: Any) -> Message:
        scripts = Scripts(self.parent, name, data.get("outputs", ()))
        if data.type in ("llm", "question-classifier", "parameter-extractor"):
            memory = Memory(self.history) if data.memory else None
            model = Model(self.parent, name, data.model, partial(self._material, data, memory))
            common = {"model_instance": model, "memory": memory, "prompt_message_serializer": model}
        match data.type:
            case "llm":
                own = {"jinja2_template_renderer": scripts, "default_query_selector": ("sys", "query")}
                return common | own | {"llm_file_saver": self.files}
            case "question-classifier":
                return common | {"template_renderer": scripts, "llm_file_saver": self.files}
            case "parameter-extractor":
                return common
            case "code":
                return {"code_executor": scripts, "code_limits": _CODE_LIMITS}
            case "template-transform":
                return {"jinja2_template_renderer": scripts}
            case "document-extractor":
                return {"http_client": Web(self.parent, name)}
            case "http-request":
                return {
                    "http_request_config": _HTTP_LIMITS,
                    "http_client": Web(self.parent, name),
                    "tool_file_manager_factory": lambda: self.files,
                    "file_manager": file_manager,
                    "file_reference_factory": self.files,
                }
        return {}


def complaint(error: Exception) -> str:
    """Give pydantic's first complaint in one line, or any other error as it is."""
    if not hasattr(error, "errors"):
        return f"Dify refuses it: {error}"
    first = error.errors()[0]
    given = "" if first["type"] == "missing" else f", not {json.dumps(first['input'], default=str)[:80]}"
    return f"Dify refuses its setting {'.'.join(map(str, first['loc']))}: {first['msg']}{given}"
