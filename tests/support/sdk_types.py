"""Checks a request against the types in its vendor's SDK. Unlike the SDKs, it refuses unknown keys."""

import collections.abc
import types
import typing

import botocore.session
import botocore.validate
import typing_extensions
from anthropic.types.message_create_params import MessageCreateParamsStreaming
from google.genai import types as gemini
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

WRAPPERS = (typing.Required, typing.NotRequired, typing.Annotated)


def fault_in(value, kind, at="body"):
    """Why `value` is not a `kind`, or None."""
    origin, inner = typing.get_origin(kind), typing.get_args(kind)
    if hasattr(kind, "__value__"):
        return fault_in(value, kind.__value__, at)
    if origin in WRAPPERS:
        return fault_in(value, inner[0], at)
    if origin in (typing.Union, types.UnionType):
        faults = [fault_in(value, one, at) for one in inner]
        return max(faults, key=lambda fault: fault.index(":")) if all(faults) else None
    if origin is typing.Literal:
        return None if value in inner else f"{at}: {value!r} is not one of {inner}"
    if typing_extensions.is_typeddict(kind):
        return fault_in_fields(value, typing.get_type_hints(kind, include_extras=True), at)
    if origin in (dict, collections.abc.Mapping):
        return None if isinstance(value, dict) else f"{at}: not an object"
    if origin and isinstance(value, list):
        return next(filter(None, (fault_in(item, inner[0], f"{at}[]") for item in value)), None)
    plain = (int, float) if kind is float else kind
    return None if not origin and isinstance(value, plain) else f"{at}: {value!r} is not {kind}"


def fault_in_fields(value, fields, at):
    if not isinstance(value, dict):
        return f"{at}: not an object"
    required = {key for key, kind in fields.items() if typing.get_origin(kind) is typing.Required}
    if odd := (set(value) - set(fields)) | (required - set(value)):
        return f"{at}: unknown or missing {odd}"
    return next(filter(None, (fault_in(value[key], fields[key], f"{at}.{key}") for key in value)), None)


def check_chat(body):
    """Two fields go back to compatible servers that sent them; OpenAI itself never does."""
    for message in body["messages"]:
        message.pop("reasoning_content", None)
        for made in message.get("tool_calls", []):
            made.pop("extra_content", None)
    return fault_in(body, CompletionCreateParamsStreaming)


def check_gemini(body):
    gemini.GenerationConfig.model_validate(body.pop("generationConfig"))
    for content in [body.pop("systemInstruction"), *body.pop("contents")]:
        gemini.Content.model_validate(content)
    for tool in body.pop("tools", []):
        gemini.Tool.model_validate(tool)
    return f"unknown {set(body)}" if body else None


def check_bedrock(body):
    service = botocore.session.get_session().get_service_model("bedrock-runtime")
    shape = service.operation_model("ConverseStream").input_shape
    return (
        botocore.validate.ParamValidator().validate({"modelId": "m", **body}, shape).generate_report() or None
    )


CHECKS = {
    "chat": check_chat,
    "responses": lambda body: fault_in(body, ResponseCreateParamsStreaming),
    "anthropic": lambda body: fault_in(body, MessageCreateParamsStreaming),
    "gemini": check_gemini,
    "bedrock": check_bedrock,
}
