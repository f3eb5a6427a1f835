"""The vendors' SDKs as a second reading of each protocol: of the test server's replies and our requests."""

import json

import anthropic
import boto3
import botocore.config
import openai
import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from google import genai

from tests.support.model_server import call, calls, say
from tests.support.protocols import PROTOCOLS, up_on_every_protocol
from tests.support.sdk_types import CHECKS
from tests.support.swarm import KEY

HI = [{"role": "user", "content": "hi"}]


def by_chat(url):
    client = openai.OpenAI(base_url=f"{url}/v1", api_key=KEY, _strict_response_validation=True)
    with client.chat.completions.stream(
        model="m", messages=HI, stream_options={"include_usage": True}
    ) as stream:
        done = stream.get_final_completion()
    message, usage = done.choices[0].message, done.usage
    made = [(one.function.name, json.loads(one.function.arguments)) for one in message.tool_calls]
    return (
        message.content,
        made,
        (usage.prompt_tokens, usage.completion_tokens, usage.prompt_tokens_details.cached_tokens),
    )


def by_responses(url):
    client = openai.OpenAI(base_url=f"{url}/v1", api_key=KEY, _strict_response_validation=True)
    with client.responses.stream(model="m", input=HI) as stream:
        done = stream.get_final_response()
    assert done.output[0].encrypted_content == "c2ln"
    made = [(item.name, json.loads(item.arguments)) for item in done.output if item.type == "function_call"]
    usage = done.usage
    return (
        done.output_text,
        made,
        (usage.input_tokens, usage.output_tokens, usage.input_tokens_details.cached_tokens),
    )


def by_anthropic(url):
    client = anthropic.Anthropic(base_url=url, api_key=KEY, _strict_response_validation=True)
    with client.messages.stream(model="m", messages=HI, max_tokens=100) as stream:
        done = stream.get_final_message()
    thinking, text, *uses = done.content
    assert (thinking.thinking, thinking.signature) == ("hm", "c2ln")
    cached = done.usage.cache_read_input_tokens
    tokens = (done.usage.input_tokens + cached, done.usage.output_tokens, cached)
    return text.text, [(use.name, use.input) for use in uses], tokens


def by_gemini(url):
    client = genai.Client(api_key=KEY, http_options={"base_url": url})
    chunks = list(client.models.generate_content_stream(model="m", contents="hi"))
    parts = [part for chunk in chunks for part in chunk.candidates[0].content.parts]
    uses = [part for part in parts if part.function_call]
    assert uses[0].thought_signature == b"sig"
    assert chunks[-1].candidates[0].finish_reason == "STOP"
    usage = chunks[-1].usage_metadata
    made = usage.candidates_token_count + usage.thoughts_token_count
    return (
        "".join(part.text for part in parts if part.text and not part.thought),
        [(use.function_call.name, use.function_call.args) for use in uses],
        (usage.prompt_token_count, made, usage.cached_content_token_count),
    )


def by_bedrock(url):
    keys = {"aws_access_key_id": "id", "aws_secret_access_key": KEY}
    direct = botocore.config.Config(proxies={})
    client = boto3.client("bedrock-runtime", "us-east-1", endpoint_url=url, config=direct, **keys)
    events = list(
        client.converse_stream(modelId="m", messages=[{"role": "user", "content": [{"text": "hi"}]}])[
            "stream"
        ]
    )
    text, uses = "", []
    for event in events:
        if "contentBlockStart" in event:
            uses.append([event["contentBlockStart"]["start"]["toolUse"]["name"], ""])
        delta = event.get("contentBlockDelta", {}).get("delta", {})
        text += delta.get("text", "")
        if "toolUse" in delta:
            uses[-1][1] += delta["toolUse"]["input"]
    usage = events[-1]["metadata"]["usage"]
    cached = usage["cacheReadInputTokens"]
    made = [(name, json.loads(arguments)) for name, arguments in uses]
    return text, made, (usage["inputTokens"] + cached, usage["outputTokens"], cached)


@pytest.mark.parametrize("read", [by_chat, by_responses, by_anthropic, by_gemini, by_bedrock])
def test_the_vendors_sdk_reads_the_test_servers_reply(model, read):
    made = [call("a", x="€"), call("b", y=[1])]
    model.script(
        "m", [calls(*made, chunks=("Hé", "llo"), reasoning="hm", signature="c2ln", usage=(30, 7, 20))]
    )
    assert read(model.url) == ("Héllo", [("a", {"x": "€"}), ("b", {"y": [1]})], (30, 7, 20))


def test_our_requests_fit_the_sdks_types(swarm, model):
    names = {
        "chat": "gpt-5-mini",
        "responses": "gpt-5",
        "anthropic": "claude-opus-4-7",
        "gemini": "gemini-3-flash",
        "bedrock": "us.anthropic.claude-sonnet-4-5-20250929-v1:0",
    }
    schema = {"type": "object", "properties": {"n": {"type": "integer", "minimum": 0}}, "required": ["n"]}
    up_on_every_protocol(
        swarm,
        model,
        names,
        {"max_tokens": 9000, "thinking_budget": "low", "parallel_tool_calls": False},
        toolsets=[{"type": "think"}, {"type": "todo"}],
        structured_output={"name": "count", "description": "A count", "schema": schema, "strict": True},
    )
    for protocol, name in names.items():
        signed = calls(call("think", thought="a"), call("nope"), text="So", reasoning="hm", signature="c2ln")
        model.script(name, [signed, calls(call("list_todos"), text="Next"), say('{"n": 1}')])
        run = swarm.invoke(agent=protocol)
        run = swarm.invoke(agent=protocol, thread_id=run["thread_id"])
        assert run["result"] == '{"n": 1}', run
        last = model.requests(name)[-1]
        assert last.protocol == protocol
        assert CHECKS[protocol](json.loads(last.data)) is None
        assert "bogus" in CHECKS[protocol]({**json.loads(last.data), "bogus": 1})
    assert list(names) == PROTOCOLS and not model.rejected


def test_bedrock_requests_are_signed_as_botocore_signs_them(swarm, model):
    name, secret = "us.anthropic.claude-haiku-4-5-20251001-v1:0", "wJalr/K7MDENG+bPxRfiCYEXAMPLE"
    (swarm.home / ".aws").mkdir()
    (swarm.home / ".aws/config").write_text(
        "[default]\nregion = us-west-1\n[profile work]\r\nregion=eu-west-1\r\n"
    )
    (swarm.home / ".aws/credentials").write_text(
        "[work]\naws_access_key_id = AKIDEXAMPLE\n"
        f"aws_secret_access_key = {secret}\naws_session_token = to/ken==\n"
    )
    swarm.env |= {"AWS_PROFILE": "work", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": model.url}
    swarm.up({"root": {"model": f"amazon-bedrock/{name}", "instruction": "Be brief."}})
    assert swarm.invoke("é")["result"] == "ok"

    (sent,) = model.requests(name)
    scope, signed_names, signature = (
        part.split("=")[1] for part in sent.headers["authorization"].split(", ")
    )
    assert scope.startswith("AKIDEXAMPLE/") and scope.endswith("/eu-west-1/bedrock/aws4_request")
    assert sent.path == f"/model/{name.replace(':', '%3A')}/converse-stream"
    headers = {header: sent.headers[header] for header in signed_names.split(";")}
    assert headers["x-amz-security-token"] == "to/ken==" and None not in headers.values()
    request = AWSRequest("POST", model.url + sent.path, headers, sent.data)
    request.context["timestamp"] = headers["x-amz-date"]
    signer = SigV4Auth(Credentials("AKIDEXAMPLE", secret), "bedrock", "eu-west-1")
    assert signature == signer.signature(
        signer.string_to_sign(request, signer.canonical_request(request)), request
    )
