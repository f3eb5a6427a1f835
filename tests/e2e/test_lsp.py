"""The lsp toolset against python-lsp-server, clangd, and a scripted server for what those lack."""

from tests.support.model_server import call, calls, say
from tests.support.peers import SYSTEM_PYTHON, Caller, python_in, with_peers
from tests.support.tasks import do, task

SHAPES = '''def area(width, height):
    """How much a rectangle covers."""
    return width * height
'''
MAIN = "from shapes import area\n\nprint(area(2, 3))\nprint(missing)\n"


def test_python(swarm, model):
    shapes, main = swarm.dir / "shapes.py", swarm.dir / "my main é.py"
    shapes.write_text(SHAPES)
    main.write_text(MAIN)
    swarm.up(with_peers({"type": "lsp", **python_in("current", "-m", "pylsp"), "file_types": [".py"]}))
    use = Caller(swarm, model)
    at_call = {"file": main.name, "line": 3, "character": 8}

    assert len(use.offered()) == 15
    assert "pylsp" in use("lsp_workspace")
    assert "How much a rectangle covers." in use("lsp_hover", **at_call)
    assert use("lsp_definition", **at_call) == "shapes.py:1:5: def area(width, height):"
    uses = use("lsp_references", **at_call, include_declaration=False)
    assert uses == f"{main.name}:3:7: print(area(2, 3))"
    assert len(use("lsp_references", **at_call).splitlines()) == 3
    signature = use("lsp_signature_help", file=main.name, line=3, character=15)
    assert "area(width, height)" in signature and "argument 2" in signature
    assert use("lsp_document_symbols", file="shapes.py") == "shapes.py:1:1: function area"

    assert (
        use("lsp_diagnostics", file=main.name)
        == f"{main.name}:4:7: error: undefined name 'missing' [pyflakes]"
    )
    main.write_text(MAIN.replace("missing", "'found'"))
    assert use("lsp_diagnostics", file=main.name) == "No problems were found."

    shapes.write_text("# moved down\n" + SHAPES)  # open in the server, and changed behind its back
    assert use("lsp_definition", **at_call).startswith("shapes.py:2:5")

    main.chmod(0o755)
    assert swarm.invoke('[["lsp_format", {"file": "shapes.py"}]]')["status"] == "waiting"
    assert len(use("lsp_rename", **at_call, new_name="surface").splitlines()) == 2
    assert "def surface(width" in shapes.read_text() and "print(surface(2, 3))" in main.read_text()
    assert main.stat().st_mode & 0o777 == 0o755

    assert "handles only .py files" in use("lsp_diagnostics", file="agentfile.yaml")
    assert "has no line 99" in use("lsp_hover", file="shapes.py", line=99, character=1)
    assert "does not support" in use("lsp_workspace_symbols", query="area")


SOURCE = """struct Shape { virtual int sides(); };
struct Square : Shape { int sides() override; };
int twice(int n) { return 2 * n; }
int main() { const char *s = "😀😀"; return twice(*s); }
int late() { return twise(1); }
"""


def test_cpp_with_wide_characters_a_byte_order_mark_and_crlf(swarm, model):
    def saved(text):
        return b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode()

    source = swarm.dir / "main.cpp"
    source.write_bytes(saved(SOURCE))
    (swarm.dir / "messy.cpp").write_text("int   one( ){return 1;}\n")
    swarm.up(with_peers({"type": "lsp", "command": "clangd", "args": ["--log=error"]}))
    use = Caller(swarm, model)
    column = SOURCE.splitlines()[3].index("twice") + 1
    at_call = {"file": "main.cpp", "line": 4, "character": column}

    assert use("lsp_definition", **at_call) == "main.cpp:3:5: int twice(int n) { return 2 * n; }"
    assert "main.cpp:5:21: error: Use of undeclared identifier 'twise'" in use(
        "lsp_diagnostics", file="main.cpp"
    )
    assert "quickfix: change 'twise' to 'twice'" in use("lsp_code_actions", file="main.cpp", start_line=5)
    assert use("lsp_implementations", file="main.cpp", line=1, character=28).startswith("main.cpp:2:29")
    assert "main.cpp:2:8: class Square" in use("lsp_workspace_symbols", query="Square")
    assert "\n  main.cpp:1:28: method sides" in use("lsp_document_symbols", file="main.cpp")
    callers = use("lsp_call_hierarchy", **at_call, direction="incoming")
    assert "main.cpp:4:5: function main" in callers and f"called at main.cpp:4:{column}:" in callers

    mended = SOURCE.replace("twise", "twice")
    source.write_bytes(saved(mended))
    assert use("lsp_rename", **at_call, new_name="doubled") == "Changed main.cpp\n"
    assert source.read_bytes() == saved(mended.replace("twice", "doubled"))
    use("lsp_format", file="messy.cpp")
    assert (swarm.dir / "messy.cpp").read_text() == "int one() { return 1; }\n"


def test_hints_hierarchies_bad_edits_and_a_crash(swarm, model):
    source = swarm.dir / "a.txt"
    source.write_text("one\ntwo")
    server = {"type": "lsp", "command": SYSTEM_PYTHON, "args": ["/servers/scripted_lsp.py"]}
    swarm.up(with_peers(server, {"type": "lsp", "command": "no-such-server"}))
    use = Caller(swarm, model)
    start = {"file": "a.txt", "line": 1, "character": 1}
    assert "no-such-server" in str(use.missing())

    assert use("lsp_diagnostics", file="a.txt") == "a.txt:1:1: warning: one\ntwo"
    assert use("lsp_inlay_hints", file="a.txt") == "a.txt:2:4 : int"
    assert use("lsp_inlay_hints", file="a.txt", start_line=1, end_line=1) == "a.txt:1:4 : int"
    for direction in ("supertypes", "subtypes"):
        assert (
            use("lsp_type_hierarchy", **start, direction=direction)
            == f"a.txt:1:3: class {direction} of Middle"
        )
    assert use("lsp_call_hierarchy", **start, direction="outgoing").endswith(
        "callee\n  called at a.txt:2:1: two"
    )

    for wish, reason in [
        ("outside", "outside the workspace"),
        ("overlap", "overlap"),
        ("move", "rename a file"),
    ]:
        result = use("lsp_rename", **start, new_name=wish)
        assert "no file was changed" in result and reason in result
    assert source.read_text() == "one\ntwo"

    (swarm.dir / "link.txt").symlink_to("/home/.tools/outside.txt")
    assert "outside the workspace" in use("lsp_diagnostics", file="link.txt")

    assert "exited with status 7" in use("lsp_hover", **start)
    assert use("lsp_diagnostics", file="a.txt").endswith("one\ntwo")


def test_a_tasks_step_names_files_from_its_own_folder(swarm, model):
    (swarm.dir / "a.txt").write_text("the workspace's")
    server = {"type": "lsp", "command": SYSTEM_PYTHON, "args": ["/servers/scripted_lsp.py"]}
    swarm.up(with_peers(server), tasks={"check": task("root", "printf own > a.txt", {"prompt": "Check"})})
    model.script("root", [calls(call("lsp_diagnostics", file="a.txt")), say("done")])
    assert do(swarm, "check")["status"] == "completed"
    assert model.requests("root")[-1].results[0].text == "a.txt:1:1: warning: own"


def test_a_server_with_a_key_is_out_of_the_shells_reach(swarm, model):
    (swarm.dir / "a.txt").write_text("one")
    server = {"type": "lsp", "command": SYSTEM_PYTHON, "args": ["/servers/scripted_lsp.py"]}
    search = "grep -las INDEX_[T]OKEN /proc/[0-9]*/environ | wc -l"
    swarm.up(with_peers({**server, "env": {"INDEX_TOKEN": "0123456789abcdef"}}, {"type": "shell"}))
    use = Caller(swarm, model)
    assert use("lsp_diagnostics", file="a.txt") == "a.txt:1:1: warning: one"
    assert use("shell", cmd=search).strip() == "0"
