"""`moonfuse watch`: each way to save gives a report, and a broken save loses nothing."""

import json
import shutil
import signal

import pytest
from watching import read_until, watching

MODEL = "g (float[n] x) => (y) { a = Neg(x)  b = Neg(a)  c = Relu(b)  y = Relu(c) }"
NEG = "function rule.neg(x) return -(-x), x end\n"
RELU = "function rule.relu(x) return Relu(Relu(x)), Relu(x) end\n"
WRONG = "function rule.wrong(x) return Relu(x), Abs(x) end\n"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "model.onnxtxt").write_text(MODEL)
    (tmp_path / "my rules").mkdir()
    (tmp_path / "my rules/a.lua").write_text(NEG)
    return tmp_path / "my rules"


@pytest.fixture
def watch(build, folder):
    def start(rules, *flags, **options):
        command = [
            build / "moonfuse",
            "watch",
            folder.parent / "model.onnxtxt",
            "--no-builtin",
            "--rules",
            rules,
        ]
        return watching([*command, *flags], **options)

    return start


def await_rules(output, *names):
    """The next report in which just these rules applied; one change can give more than one."""
    while True:
        report = json.loads(read_until(output, "\n"))
        if "rules" in report and {name for name, rule in report["rules"].items() if rule["applied"]} == set(
            names
        ):
            return report


def save_by_renaming(path, text):
    path.with_name("new.tmp").write_text(text)
    path.with_name("new.tmp").replace(path)


def save_with_backup(path, text):
    path.rename(path.with_name("a.lua~"))
    path.write_text(text)


@pytest.mark.parametrize(
    "save", [lambda path, text: path.write_text(text), save_by_renaming, save_with_backup]
)
@pytest.mark.parametrize("given", ["", "a.lua"])
def test_each_save_starts_from_the_untouched_model(watch, folder, save, given):
    with watch(folder / given, "--json", stderr=None) as output:
        assert await_rules(output, "neg")["nodes"] == {"before": 4, "after": 2}
        for _ in range(2):
            save(folder / "a.lua", RELU)
            assert await_rules(output, "relu")["nodes"] == {"before": 4, "after": 3}
            save(folder / "a.lua", NEG)
            await_rules(output, "neg")


def test_files_and_folders_come_and_go(watch, folder):
    with watch(folder, "--json", stderr=None) as output:
        await_rules(output, "neg")
        (folder / "b.lua").write_text(RELU)
        changes = await_rules(output, "neg", "relu")["changes"]
        assert changes == {"nodes": -1, "rules": {"relu": {"applied": 1, "rejected": 0, "unchecked": 0}}}
        (folder / "b.lua").unlink()
        await_rules(output, "neg")
        (folder / "x/y").mkdir(parents=True)
        (folder / "x/y/c.lua").write_text(RELU)
        await_rules(output, "neg", "relu")
        shutil.rmtree(folder)
        read_until(output, '"error"')
        folder.mkdir()
        (folder / "d.lua").write_text(RELU)
        await_rules(output, "relu")


def test_modules_and_links(watch, folder, tmp_path):
    (folder / "a.lua").write_text('require "parts.more"')
    with watch(folder / "a.lua", "--json", stderr=None) as output:
        assert "no module" in read_until(output, "\n")
        (tmp_path / "elsewhere.lua").write_text(NEG)
        (folder / "parts").mkdir()
        (folder / "parts/more.lua").symlink_to(tmp_path / "elsewhere.lua")
        await_rules(output, "neg")
        save_by_renaming(tmp_path / "elsewhere.lua", RELU)
        await_rules(output, "relu")


def test_a_broken_save_keeps_the_last_rules_and_their_result(watch, folder, tmp_path):
    out, model = tmp_path / "out.onnx", tmp_path / "model.onnxtxt"
    with watch(folder, "--json", "-o", out, stderr=None) as output:
        await_rules(output, "neg")
        good = out.read_bytes()
        (folder / "a.lua").write_text("\nfunction rule.neg(x) return Rleu(x), x end")
        assert "a.lua:2" in json.loads(read_until(output, "\n"))["error"]
        assert out.read_bytes() == good
        model.write_text(MODEL.replace("c = Relu(b)", "d = Abs(b)  c = Relu(d)"))
        assert await_rules(output, "neg")["nodes"]["before"] == 5
        model.unlink()
        read_until(output, '"error"')
        (folder / "a.lua").write_text(RELU)
        assert await_rules(output, "relu")["nodes"]["before"] == 5


def test_people_are_shown_what_changed(watch, folder):
    with watch(folder, ending=signal.SIGINT) as output:
        assert "1  neg" in read_until(output, "Watching")
        (folder / "a.lua").write_text(NEG + WRONG)
        said = read_until(output, "Nodes:")
        assert "wrong:  rejected 0 -> 2" in said
        assert "a.lua:2: " in said
        assert "neg:" not in said


def test_a_faulty_command_line_ends_it(moonfuse, folder, tmp_path):
    model = tmp_path / "model.onnxtxt"
    assert "OUT cannot be IN" in moonfuse("watch", model, "-o", model, status=2).stderr
    assert "nowhere" in moonfuse("watch", model, "--rules", tmp_path / "nowhere", status=2).stderr
    assert "no target" in moonfuse("watch", model, "--target", "orrt", status=2).stderr
