"""A model reads only its own folder, and what the caller feeds or allows."""

import shutil
from pathlib import Path

import pytest
from text_graphs import node, save

FILES = Path(__file__).parent / "files"
OUTSIDE = "lies outside the model's folder; to let the model read it, give --allow-read PATH, or allow_read"
FIRST_ELEMENT = """%iterator = Iterator()
%made = MakeIterator(%dataset, %iterator)
%y, %ended = GetNext(%iterator) {types=1, types0=string[]} after(%made)"""
# Each computes %y from the file that %path names.
READERS = {
    "file": "%y = ReadFile(%path)",
    "pattern": "%y = MatchingFiles(%path)",
    "vocabulary": """%table = Table() {name="words"}
%filled = TableReadFile(%table, %path)
%y = TableSize(%table) after(%filled)""",
    "lines": f"""%plain = Constant() {{value=string[]{{""}}}}
%dataset = TextLineDataset(%path, %plain)
{FIRST_ELEMENT}""",
    "function": f"""%names = ListDataset(%path) {{types=1, types0=string[]}}
%dataset = MapDataset(%names) {{graphs=[@read]}}
{FIRST_ELEMENT}""",
}
READ_FUNCTION = """graph @read {
  %name = Input() {type=string[]}
  %text = ReadFile(%name)
  Output(%text) {name="text"}
}
"""


@pytest.fixture(autouse=True)
def folders(graphmill):
    for name in ("model/own.txt", "private/secret.txt", "model-2/secret.txt"):
        path = graphmill.folder / name
        path.parent.mkdir()
        path.write_text(f"{path.stem}\n")
    (graphmill.folder / "model/link.txt").symlink_to("../private/secret.txt")


def reader(graphmill, kind: str, path: str | None, body: str = "") -> str:
    """Without a path, it is fed."""
    source = f'Constant() {{value=string[]{{"{path}"}}}}' if path else "Input() {type=string[]}"
    text = f'gmir 1\n{READ_FUNCTION}%path = {source}\n{body or READERS[kind]}\nOutput(%y) {{name="y"}}\n'
    (graphmill.folder / "model/model.gmir").write_text(text)
    return "model/model.gmir"


@pytest.mark.parametrize("kind", READERS)
@pytest.mark.parametrize(
    "path",
    [
        "{}/private/secret.txt",
        "private/secret.txt",
        "../private/secret.txt",
        "link.txt",
        "model-2/secret.txt",
    ],
)
def test_a_file_outside_is_read_only_once_it_is_allowed(graphmill, kind, path):
    path = path.format(graphmill.folder)
    model = reader(graphmill, kind, path)
    for mode in ([], ["--reference"]):
        assert f"{path}: {OUTSIDE}" in graphmill.error("run", model, *mode)
    assert graphmill.json("inspect", model)["paths"] == [{"path": path, "allowed": False}]
    flags = ["--allow-read", "private/", "--allow-read", "model-2/secret.txt"]
    graphmill.text("run", model, *flags)
    assert graphmill.json("inspect", model, *flags)["paths"] == [{"path": path, "allowed": True}]


@pytest.mark.parametrize("kind", READERS)
def test_its_own_folder_needs_no_flag(graphmill, kind):
    graphmill.text("run", reader(graphmill, kind, "own.txt"))


@pytest.mark.parametrize("kind", READERS)
@pytest.mark.parametrize("threads", ["1", "2"])
def test_a_path_that_is_fed_needs_no_flag(graphmill, kind, threads):
    model = reader(graphmill, kind, None)
    graphmill.text("run", model, "--text", "path=private/secret.txt", "--threads", threads)
    assert "paths that are fed" in graphmill.text("inspect", model)


@pytest.mark.parametrize("text", ["private", "private/secret.txt", "p*/*"])
def test_fed_text_that_is_no_path_opens_nothing(graphmill, text):
    body = "%text = Input() {type=string[]}\n%read = ReadFile(%path)\n%y = StringJoin(%text, %read)"
    model = reader(graphmill, "", "private/secret.txt", body)
    assert OUTSIDE in graphmill.error("run", model, "--text", f"text={text}")


def test_the_error_says_where_a_link_leads(graphmill):
    message = graphmill.error("run", reader(graphmill, "file", "link.txt"))
    assert f"by a link into {graphmill.folder.resolve()}/private" in message


def test_a_fed_pattern_opens_its_matches(graphmill):
    body = "%names = MatchingFiles(%path)\n%dataset = TextLineDataset(%names, %plain)\n" + FIRST_ELEMENT
    model = reader(graphmill, "", None, '%plain = Constant() {value=string[]{""}}\n' + body)
    assert graphmill.run(model, {}, "--text", "path=private/*.txt")["y"] == b"secret"


@pytest.mark.parametrize(
    ("fed", "rest", "is_read"),
    [
        ("private", "/secret.txt", True),
        ("private", "/../model-2/secret.txt", False),
        (".", "/private/secret.txt", False),
    ],
)
def test_a_fed_folder_opens_what_is_in_it(graphmill, fed, rest, is_read):
    body = f'%rest = Constant() {{value=string[]{{"{rest}"}}}}\n'
    body += "%name = StringJoin(%path, %rest)\n%y = ReadFile(%name)"
    done = graphmill.call("run", reader(graphmill, "", None, body), "--text", f"path={fed}")
    assert (done.returncode == 0, OUTSIDE in done.stderr) == (is_read, not is_read)


@pytest.mark.parametrize("pattern", ["*", "private/*", "*/../model/own.txt"])
def test_a_pattern_shows_no_name_outside(graphmill, pattern):
    message = graphmill.error("run", reader(graphmill, "pattern", pattern))
    assert OUTSIDE in message
    assert "secret" not in message


def test_a_zero_byte_hides_no_path(graphmill):
    for kind in ("file", "pattern"):
        done = graphmill.call("run", reader(graphmill, kind, r"private/secret.txt\0/../../model/own.txt"))
        assert done.returncode == 1


def test_compile_copies_no_file_from_outside(graphmill):
    model = reader(graphmill, "vocabulary", "private/secret.txt")
    assert OUTSIDE in graphmill.error("compile", model, "-o", "model/model.gmill")
    graphmill.text("compile", model, "--allow-read", "private", "-o", "model/model.gmill")
    assert graphmill.run("model/model.gmill", {})["y"] == 1
    assert graphmill.json("inspect", "model/model.gmill")["paths"] == []


@pytest.mark.parametrize("flags", [[], ["--portable"]])
def test_a_compiled_model_is_confined_too(graphmill, flags):
    source = reader(graphmill, "file", "private/secret.txt")
    graphmill.text("compile", source, "--allow-read", "private", *flags, "-o", "model/model.gmill")
    assert OUTSIDE in graphmill.error("run", "model/model.gmill")
    assert "private/secret.txt  needs --allow-read" in graphmill.text("inspect", "model/model.gmill")
    assert graphmill.run("model/model.gmill", {}, "--allow-read", "private")["y"] == b"secret\n"


def test_a_compiled_model_sees_the_names_that_it_was_compiled_with_and_no_others(graphmill):
    source = reader(graphmill, "pattern", "private/*")
    graphmill.text("compile", source, "--allow-read", "private", "-o", "model/model.gmill")
    assert b"secret" not in (graphmill.folder / "model/model.gmill").read_bytes()
    assert graphmill.run("model/model.gmill", {})["y"].tolist() == [b"private/secret.txt"]
    (graphmill.folder / "private/new.txt").touch()
    assert OUTSIDE in graphmill.error("run", "model/model.gmill")
    assert len(graphmill.run("model/model.gmill", {}, "--allow-read", "private")["y"]) == 2


@pytest.mark.parametrize("part", ["assets/words.txt", "variables/variables.data-00000-of-00001", "variables"])
def test_the_parts_of_a_saved_model_must_not_lead_outside(graphmill, part):
    saved = shutil.copytree(FILES / "saved_2", graphmill.folder / "saved")
    (saved / part).symlink_to((saved / part).rename(graphmill.folder / "private/part"))
    assert OUTSIDE in graphmill.error("bench", saved, "--runs", "1")
    assert "needs --allow-read" in graphmill.text("inspect", saved)
    graphmill.text("bench", saved, "--runs", "1", "--allow-read", "private")


def test_inspect_lists_paths_that_the_fetches_do_not_need(graphmill):
    def text(name: str, value: str) -> str:
        tensor = f'tensor {{ dtype: DT_STRING string_val: "{value}" }}'
        return f'node {{ name: "{name}" op: "Const" attr {{ key: "value" value {{ {tensor} }} }} }}'

    model = save(
        graphmill,
        text("folder", "/data/"),
        text("name", "rows.csv"),
        node("path", "StringJoin", "folder", "name"),
        node("contents", "ReadFile", "path"),
        node("odd", "Frobnicate", "name"),
        node("more", "ReadFile", "odd"),
    )
    report = graphmill.json("inspect", model, "--fetch", "name")
    assert (report["paths"], report["has_more_paths"]) == (
        [{"path": "/data/rows.csv", "allowed": False}],
        True,
    )
    asset = {"path": str(FILES / "saved_2/assets/words.txt"), "allowed": True}
    assert asset in graphmill.json("inspect", FILES / "saved_2")["paths"]
