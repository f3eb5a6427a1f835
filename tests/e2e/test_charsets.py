"""Replies that are not in UTF-8."""

import uuid
from pathlib import Path

import pytest

from tests.support.engine import Engine, busybox_archive
from tests.support.model_server import call
from tests.support.tool_use import text_of, tool_user, use, web_site

# A label, Python's name for what browsers take it to mean, and a text.
PAGES = [
    ("koi8-r", "koi8-r", "Привет"),
    ("windows-1251", "cp1251", "Привет"),
    ("Shift_JIS", "cp932", "日本語①~\\"),
    ("euc-jp", "euc-jp", "日本語"),
    ("iso-2022-jp", "iso-2022-jp", "日本語"),
    ("gb2312", "gbk", "中文镕"),
    ("big5", "big5", "中文"),
    ("ks_c_5601-1987", "cp949", "한국어똠"),
    ("iso-8859-1", "cp1252", "“café” €5"),
    ("iso-8859-2", "iso-8859-2", "Łódź"),
    ("tis-620", "cp874", "ไทย"),
    ("utf-16le", "utf-16le", "Привет"),
    ("binary", "utf-8", "Привет"),
]


@pytest.fixture
def site():
    with web_site() as served:
        for label, codec, text in PAGES:
            served.pages[f"/{label}"] = (
                200,
                {"Content-Type": f"text/html; charset={label}"},
                text.encode(codec),
            )
        yield served


@pytest.fixture
def bare_image(tmp_path):
    """Tests name it before their swarm, so that it is removed after the containers."""
    with Engine() as engine:
        yield engine.import_image(f"bare-{uuid.uuid4().hex}:1", busybox_archive(tmp_path))


def api(site, path):
    return {"type": "api", "api_config": {"name": "ask", "endpoint": site.url + path}}


def test_every_usual_charset_is_read(any_swarm, model, site):
    asking = api(site, "/${label}")
    asking["api_config"]["args"] = {"label": {"type": "string"}}
    any_swarm.up({"root": tool_user("root", asking)})
    results = use(any_swarm, model, "root", *(call("ask", label=label) for label, _, _ in PAGES))
    assert [text_of(result) for result in results] == [text for _, _, text in PAGES]


def test_an_image_needs_no_converters_of_its_own(bare_image, docker_swarm, model, site):
    docker_swarm.up({"root": tool_user("root", api(site, "/euc-jp"), image=bare_image)})
    assert text_of(use(docker_swarm, model, "root", call("ask"))[0]) == "日本語"


def test_a_feed_is_read_by_its_xml_declaration(swarm, model, site):
    feed = '<?xml version="1.0" encoding="windows-1251"?><title>Привет</title>'
    site.pages["/feed"] = 200, {"Content-Type": "application/rss+xml"}, feed.encode("cp1251")
    swarm.up({"root": tool_user("root", api(site, "/feed"))})
    assert text_of(use(swarm, model, "root", call("ask"))[0]) == feed


def test_the_daemon_loads_no_converter(swarm, model, site):
    swarm.up({"root": tool_user("root", {"type": "fetch", "allow_private_ips": ["127.0.0.1"]})})
    (page,) = use(swarm, model, "root", call("fetch", urls=[f"{site.url}/koi8-r"], format="text"))
    assert text_of(page) == "Привет"
    assert "/gconv/" not in Path(f"/proc/{swarm.pid('root')}/maps").read_text()
