"""An MCP server on the official SDK, behind the SDK's own OAuth routes, and a person who signs in to it.

Its refresh tokens rotate, and a spent one that comes again revokes all tokens of its sign-in."""

import asyncio
import json
import re
import secrets
import socket
import subprocess
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import httpx
import uvicorn
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    RefreshToken,
    construct_redirect_uri,
)
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.server.mcpserver import MCPServer
from mcp.shared.auth import OAuthClientInformationFull, OAuthToken
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse

from tests.support.swarm import wait_for


@dataclass
class SignIn:
    client_id: str
    scopes: list
    resource: str
    access: list = field(default_factory=list)
    refresh: list = field(default_factory=list)
    expired: int = 0  # how many of its access tokens no longer work
    revoked: bool = False


class Provider:
    """The SDK's OAuthAuthorizationServerProvider."""

    def __init__(self, issuer):
        self.issuer, self.lifetime = issuer, 3600
        self.clients, self.asked, self.codes, self.sign_ins, self.reuses = {}, {}, {}, [], 0

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client_info):
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client, params):
        self.asked[key := secrets.token_hex(8)] = client, params
        return f"{self.issuer}/consent?key={key}"

    def consent(self, key):
        client, params = self.asked[key]
        code = secrets.token_urlsafe()
        self.codes[code] = AuthorizationCode(
            code=code,
            client_id=client.client_id,
            expires_at=time.time() + 300,
            **params.model_dump(exclude={"state", "scopes"}),
            scopes=params.scopes or [],
        )
        return construct_redirect_uri(
            str(params.redirect_uri), code=code, state=params.state, iss=self.issuer
        )

    async def load_authorization_code(self, client, authorization_code):
        return self.codes.get(authorization_code)

    async def exchange_authorization_code(self, client, authorization_code):
        code = self.codes.pop(authorization_code.code)
        self.sign_ins.append(sign_in := SignIn(client.client_id, code.scopes, code.resource))
        return self._issue(sign_in)

    def _issue(self, sign_in):
        sign_in.access.append(f"access-{secrets.token_hex(16)}")
        sign_in.refresh.append(f"refresh+/{secrets.token_hex(16)}=")
        tokens = {"access_token": sign_in.access[-1], "refresh_token": sign_in.refresh[-1]}
        return OAuthToken(**tokens, expires_in=self.lifetime, scope=" ".join(sign_in.scopes))

    def _find(self, token):
        return next((one for one in self.sign_ins if token in one.access + one.refresh), None)

    async def load_refresh_token(self, client, refresh_token):
        sign_in = self._find(refresh_token)
        if sign_in and refresh_token in sign_in.refresh[:-1]:
            self.reuses += 1
            sign_in.revoked = True
        if sign_in and not sign_in.revoked and refresh_token in sign_in.refresh:
            return RefreshToken(token=refresh_token, client_id=sign_in.client_id, scopes=sign_in.scopes)
        return None

    async def exchange_refresh_token(self, client, refresh_token, scopes):
        return self._issue(self._find(refresh_token.token))

    async def load_access_token(self, token):
        sign_in = self._find(token)
        if sign_in and not sign_in.revoked and token in sign_in.access[sign_in.expired :]:
            keys = {"client_id": sign_in.client_id, "scopes": sign_in.scopes, "resource": sign_in.resource}
            return AccessToken(token=token, **keys)
        return None

    async def revoke_token(self, token):
        self._find(token.token).revoked = True


class Hold:
    """Stops the next request to the token endpoint until `release`, before the SDK has it or after."""

    def __init__(self, stage):
        self.stage, self.is_dropped = stage, False
        self.reached, self.released, self.ended = threading.Event(), threading.Event(), threading.Event()

    async def at(self, stage):
        if stage == self.stage:
            self.reached.set()
            await asyncio.to_thread(self.released.wait, 60)

    def release(self, drop=False):
        self.is_dropped = drop
        self.released.set()
        assert self.ended.wait(15)


class OAuthServer:
    """`seen` has each request. `overrides` maps a path to a response, which then replaces the SDK's."""

    def __init__(self, base, transport):
        self.base, self.url, self.provider = base, f"{base}/{transport}", Provider(base)
        self.seen, self.overrides, self._hold = [], {}, None
        settings = AuthSettings(
            issuer_url=base,
            resource_server_url=self.url,
            validate_token_resource=True,
            required_scopes=["read"],
            client_registration_options=ClientRegistrationOptions(
                enabled=True, valid_scopes=["read", "write"]
            ),
            revocation_options=RevocationOptions(enabled=True),
        )
        server = MCPServer("notes", auth=settings, auth_server_provider=self.provider, log_level="CRITICAL")
        server.tool(name="read")(lambda: "the notes")
        server.tool(name="write")(lambda: "written")
        server.tool(name="tell")(lambda: f"you sent {get_access_token().token}")
        server.custom_route("/consent", ["GET", "POST"])(self._consent)
        make_app = server.sse_app if transport == "sse" else server.streamable_http_app
        self._app = make_app(host=urlsplit(base).hostname)

    async def _consent(self, request):
        if request.method == "GET":
            return HTMLResponse("<!doctype html><form method=post><button>Allow</button></form>")
        return RedirectResponse(self.provider.consent(request.query_params["key"]), 303)

    async def __call__(self, scope, receive, send):
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request = Request(scope, receive)
        body, path = await request.body(), scope["path"]
        self.seen.append(SimpleNamespace(path=path, headers=request.headers, body=body))
        unread = [{"type": "http.request", "body": body}]

        async def replay():
            return unread.pop() if unread else await receive()

        app = self.overrides.get(path) or await self._demand_scope(request, body) or self._app
        if path != "/token" or not self._hold:
            return await app(scope, replay, send)
        hold, self._hold = self._hold, None

        async def send_later(message):
            await hold.at("reply")
            await send(message)

        await hold.at("request")
        await (JSONResponse({}, 503) if hold.is_dropped else app)(scope, replay, send_later)
        return hold.ended.set()

    async def _demand_scope(self, request, body):
        token = await self.provider.load_access_token(request.headers.get("authorization", "")[7:])
        if (
            token
            and "write" not in token.scopes
            and json.loads(body or "{}").get("params", {}).get("name") == "write"
        ):
            return JSONResponse(
                {}, 403, {"WWW-Authenticate": 'Bearer error="insufficient_scope", scope="write"'}
            )
        return None

    @property
    def latest(self):
        return self.provider.sign_ins[-1]

    def expire(self):
        """Makes every access token so far fail."""
        for sign_in in self.provider.sign_ins:
            sign_in.expired = len(sign_in.access)

    def hold(self, stage):
        self._hold = Hold(stage)
        return self._hold

    def refreshes(self):
        forms = (dict(parse_qsl(one.body.decode())) for one in self.seen if one.path == "/token")
        return [form for form in forms if form["grant_type"] == "refresh_token"]

    def add_client(self, client_id, redirect_uri, **keys):
        client = OAuthClientInformationFull(
            client_id=client_id, redirect_uris=[redirect_uri], scope="read write", **keys
        )
        self.provider.clients[client_id] = client

    def toolset(self, name="notes", **remote):
        return {"type": "mcp", "name": name, "remote": {"url": self.url, **remote}}


@contextmanager
def oauth_server(address="127.0.0.1", name=None, certificate=None, transport="mcp"):
    """With a `certificate`, the paths of one and of its key, it is https://NAME."""
    with socket.create_server((address, 443 if certificate else 0)) as listener:
        base = f"https://{name}" if certificate else f"http://{address}:{listener.getsockname()[1]}"
        app = OAuthServer(base, transport)
        tls = dict(zip(["ssl_certfile", "ssl_keyfile"], certificate or [], strict=False))
        config = uvicorn.Config(
            app, interface="asgi3", log_level="critical", timeout_graceful_shutdown=0, **tls
        )
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        wait_for(lambda: server.started, what="the OAuth server")
        try:
            yield app
        finally:
            server.should_exit = server.force_exit = True
            thread.join(5)


def approve(address):
    """Does what a person does at `address`, and gives the one that their browser is then sent to."""
    with httpx.Client(trust_env=False, verify=False) as browser:
        page = browser.get(address)
        assert page.is_redirect, page.text
        consent = httpx.URL(page.headers["location"]).copy_with(host=page.url.host)
        return browser.post(consent).headers["location"]


class Login:
    """A `swarmctl login --no-browser` that has printed its `address`, with the parameters in `asked`."""

    def __init__(self, swarm, *args, server="notes"):
        self.process = swarm.spawn("login", server, "--no-browser", "--json", *args, stdin=subprocess.PIPE)
        self.said = ""
        while not re.match("https?://", line := self.process.stderr.readline()):
            assert line, self.said
            self.said += line
        self.address = line.strip()
        self.asked = dict(parse_qsl(urlsplit(self.address).query))

    def finish(self, pasted="", status=0):
        """Gives the report; or, after a failure, the complaint."""
        try:
            report, self.said = self.process.communicate(pasted, timeout=60)
        finally:
            self.process.kill()
        assert self.process.returncode == status, self.said
        return self.said if status else json.loads(report)


def sign_in(swarm, *args, **options):
    login = Login(swarm, *args, **options)
    return login.finish(approve(login.address) + "\n")
