"""Which data files a model may read, and how a save replaces a model and its data file together."""

import os
import resource
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from models import (
    WEIGHTS,
    adder,
    external_adder,
    model_of,
    point_at,
    tensor_info,
    weights_of,
    write,
    write_pair,
)
from onnx import helper, numpy_helper


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(os.path.relpath(target, path.parent))
    return path


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def test_tensors_anywhere_are_copied(resave, tmp_path):
    def tensor(name, factor):
        return numpy_helper.from_array(WEIGHTS * factor, name)

    branch = helper.make_graph(
        [helper.make_node("Add", ["x", "inner"], ["r"])],
        "branch",
        [],
        [tensor_info("r")],
        [tensor("inner", 2)],
    )
    constant = helper.make_node("Constant", [], ["c"], value=tensor("in function", 3))
    model = model_of(
        [
            helper.make_node("Constant", [], ["k"], value=tensor("attribute", 4)),
            helper.make_node("Custom", ["k", "w"], ["y"], domain="local", body=branch),
        ],
        [tensor("w", 5)],
        [helper.make_function("local", "F", [], ["c"], [constant], [helper.make_opsetid("", 18)])],
    )
    source, target = tmp_path / "in" / "model.onnx", tmp_path / "größe 1.onnx"
    source.parent.mkdir()
    onnx.save(
        model, source, save_as_external_data=True, all_tensors_to_one_file=False, convert_attribute=True
    )
    wanted = onnx.load(source)
    assert len(names_in(source.parent)) == 5
    resave(source, target)
    shutil.rmtree(source.parent)
    assert names_in(tmp_path) == [target.name, f"{target.name}.data"]
    assert onnx.load(target) == wanted


def test_many_files_need_few_descriptors(resave, tmp_path):
    tensors = [numpy_helper.from_array(np.float32([n]), f"w{n}") for n in range(300)]
    model = model_of([helper.make_node("Sum", ["x", *(t.name for t in tensors)], ["y"])], tensors)
    onnx.save(
        model, tmp_path / "in", save_as_external_data=True, all_tensors_to_one_file=False, size_threshold=0
    )
    resave(
        tmp_path / "in",
        tmp_path / "out",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64)),
    )
    assert onnx.load(tmp_path / "out") == onnx.load(tmp_path / "in")


def test_tied_weights_stay_one_copy_and_become_aligned(resave, tmp_path):
    model = external_adder("sub/../sub/weights", offset=3)
    model.graph.initializer.add().CopyFrom(model.graph.initializer[0])
    model.graph.initializer[1].name = "tied"
    put(tmp_path / "sub" / "weights", b"pad" + WEIGHTS.tobytes() + b"more")
    resave(write(tmp_path / "in.onnx", model), tmp_path / "out.onnx")
    assert (tmp_path / "out.onnx.data").read_bytes() == WEIGHTS.tobytes()


@pytest.mark.parametrize(
    ("location", "keys", "cause"),
    [
        ("missing.bin", {}, "missing.bin: No such file"),
        ("short.bin", {}, "short.bin is too short: it has 10 bytes, and 16384 are needed"),
        ("pointer.bin", {}, "pointer.bin is a Git LFS pointer"),
        ("good.bin", {"offset": 1}, "good.bin is too short"),
        ("good.bin", {"offset": 2**63 - 1, "length": 2**63 - 1}, "good.bin is too short"),
        ("good.bin", {"offset": -1}, "no count of bytes"),
        ("good.bin", {"length": 2**64}, "no count of bytes"),
        ("good.bin", {"length": 8}, "8 bytes of data"),
        ("", {}, "no location"),
        ("{outside}", {}, "absolute"),
        ("../secret", {}, "outside the model's folder"),
        ("sub/../../secret", {}, "outside the model's folder"),
        ("link.bin", {}, "link that leads outside"),
        ("up/secret", {}, "link that leads outside"),
        ("sibling.bin", {}, "link that leads outside"),
        ("fifo", {}, "not a plain file"),
    ],
)
def test_bad_external_data_is_named(resave, tmp_path, location, keys, cause):
    folder, secret = tmp_path / "download", put(tmp_path / "secret", WEIGHTS.tobytes())
    put(folder / "good.bin", WEIGHTS.tobytes())
    put(folder / "short.bin", bytes(10))
    put(folder / "pointer.bin", b"version https://git-lfs.github.com/spec/v1\n")
    link(folder / "link.bin", secret)
    link(folder / "up", tmp_path)
    link(folder / "sibling.bin", put(tmp_path / "download2" / "secret", WEIGHTS.tobytes()))
    os.mkfifo(folder / "fifo")
    source = write(folder / "in.onnx", external_adder(location.format(outside=secret), **keys))
    assert cause in resave(source, tmp_path / "out.onnx", status=2).stderr
    assert names_in(tmp_path) == ["download", "download2", "secret"]


@pytest.mark.parametrize("shared", [(), ("data",), ("model",), ("data", "model")], ids=str)
def test_the_hugging_face_cache_is_ordinary(resave, tmp_path, shared):
    cache = tmp_path / "hub"
    blobs, snapshot = cache / "models--a--b" / "blobs", cache / "models--a--b" / "snapshots" / "0123" / "onnx"
    put(cache / "blobs" / ".huggingface-shared-blobs", b"1\n")
    for name, content in {
        "model": external_adder("data").SerializeToString(),
        "data": WEIGHTS.tobytes(),
    }.items():
        if name in shared:
            link(blobs / name, put(cache / "blobs" / name[:2] / name, content))
        else:
            put(blobs / name, content)
        link(snapshot / name, blobs / name)
    resave(snapshot / "model", tmp_path / "out.onnx")
    assert np.array_equal(weights_of(tmp_path / "out.onnx"), WEIGHTS)

    (blobs / "data").unlink()
    link(blobs / "data", put(tmp_path / "token", WEIGHTS.tobytes()))
    assert "leads outside" in resave(snapshot / "model", tmp_path / "out.onnx", status=2).stderr


def test_saving_in_place_leaves_one_pair(resave, tmp_path):
    path = write_pair(tmp_path / "model.onnx")
    path.chmod(0o600)
    write_pair(tmp_path / "other_model.onnx")
    for data in ["model.onnx.1.data", "model.onnx.data", "model.onnx.1.data"]:
        resave(path, path)
        assert names_in(tmp_path) == ["model.onnx", data, "other_model.onnx", "other_model.onnx.data"]
        assert path.stat().st_mode & 0o777 == (tmp_path / data).stat().st_mode & 0o777 == 0o600
        assert np.array_equal(weights_of(path), WEIGHTS)


def test_data_that_is_no_longer_needed_goes(resave, tmp_path):
    target = write_pair(tmp_path / "out.onnx")
    resave(write(tmp_path / "in.onnx", adder()), target)
    assert names_in(tmp_path) == ["in.onnx", "out.onnx"]


@pytest.mark.parametrize("keeper", ["in.onnx", "backup.onnx", "no extension"])
def test_data_that_another_model_needs_stays(resave, tmp_path, keeper):
    target = write_pair(tmp_path / "out.onnx", -WEIGHTS)
    shutil.copy(target, tmp_path / keeper)
    source = tmp_path / keeper if keeper == "in.onnx" else write_pair(tmp_path / "in.onnx")
    for _ in range(3):
        resave(source, target)
    assert np.array_equal(weights_of(tmp_path / keeper), -WEIGHTS)
    assert np.array_equal(weights_of(target), weights_of(source))
    assert len(list(tmp_path.glob("out.onnx*data"))) == 2


def test_the_sources_data_stays_when_the_source_is_elsewhere(resave, tmp_path):
    target = write_pair(tmp_path / "sub" / "out.onnx")
    source = write(tmp_path / "in.onnx", external_adder("sub/out.onnx.data"))
    resave(source, target)
    assert np.array_equal(weights_of(source), WEIGHTS)
    assert "holds the external data" in resave(source, f"{target}.data", status=2).stderr


@pytest.mark.parametrize("name", ["out.onnx.data", "out.onnx.1.data", "out.onnx.7.data"])
def test_a_strangers_file_is_left_alone(resave, tmp_path, name):
    put(tmp_path / name, b"not ours")
    model = external_adder("weights")
    model.doc_string = f"see elsewhere/{name}"
    put(tmp_path / "weights", WEIGHTS.tobytes())
    for _ in range(3):
        said = resave(write(tmp_path / "in.onnx", model), tmp_path / "out.onnx").stdout
    assert (tmp_path / name).read_bytes() == b"not ours"
    (ours,) = (path for path in tmp_path.glob("out.onnx*data") if path.name != name)
    assert str(ours) in said


@pytest.mark.parametrize("in_place", [False, True], ids=["to another", "in place"])
def test_saves_at_once_leave_one_whole_pair(resave, tmp_path, in_place):
    target = write_pair(tmp_path / "out.onnx")
    sources = [target if in_place else write_pair(tmp_path / f"in{n}.onnx", WEIGHTS * n) for n in range(1, 5)]
    with ThreadPoolExecutor(len(sources)) as pool:
        for _ in range(15):
            list(pool.map(lambda source: resave(source, target), sources))
            assert any(np.array_equal(weights_of(target), WEIGHTS * n) for n in range(1, 5))
            assert len(list(tmp_path.glob("out.onnx*data"))) == 1


def test_saving_in_place_keeps_owners_and_modes(resave, tmp_path):
    def owner_and_mode(file):
        return file.stat().st_uid, file.stat().st_gid, file.stat().st_mode

    pair = [write_pair(tmp_path / "model.onnx"), tmp_path / "model.onnx.data"]
    for file, mode in zip(pair, [0o664, 0o600], strict=True):
        file.chmod(mode)
        if os.geteuid() == 0:
            os.chown(file, 1234, 5678)
    before = list(map(owner_and_mode, pair))
    resave(pair[0], pair[0])
    assert list(map(owner_and_mode, [pair[0], tmp_path / "model.onnx.1.data"])) == before


@pytest.mark.parametrize("name", ["-", "/dev/stdout"])
def test_standard_output_gets_the_whole_model_and_nothing_else(resave, tmp_path, name):
    done = resave(write_pair(tmp_path / "in.onnx"), name, text=False, errors=None, cwd=tmp_path)
    assert done.stdout == onnx.load_from_string(done.stdout).SerializeToString()
    assert np.array_equal(weights_of(put(tmp_path / "piped.onnx", done.stdout)), WEIGHTS)
    assert b"Saved" in done.stderr
    assert names_in(tmp_path) == ["in.onnx", "in.onnx.data", "piped.onnx"]


@pytest.mark.parametrize("room", [100, 20000], ids=["in the data", "in the model"])
@pytest.mark.parametrize("action", [signal.SIG_IGN, signal.SIG_DFL], ids=["full disk", "kill"])
def test_an_interrupted_save_leaves_the_old_pair(resave, tmp_path, room, action):
    def limit():
        signal.signal(signal.SIGXFSZ, action)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    source, target = write_pair(tmp_path / "in.onnx"), write_pair(tmp_path / "out" / "out.onnx", -WEIGHTS)
    model = external_adder("in.onnx.data")
    model.doc_string = "long " * 10000
    done = resave(write(source, model), target, status=None, preexec_fn=limit)
    assert done.returncode == -signal.SIGXFSZ or (done.returncode == 2 and "File too large" in done.stderr)
    assert np.array_equal(weights_of(target), -WEIGHTS)
    assert [name for name in names_in(target.parent) if name[0] != "."] == ["out.onnx", "out.onnx.data"]


def test_weights_are_copied_without_being_held(build, tmp_path):
    size = 256 << 20
    model = external_adder("weights")
    model.graph.initializer.add(name="large", data_type=onnx.TensorProto.UINT8, dims=[size])
    point_at(model.graph.initializer[1], "weights", offset=4096)
    with (tmp_path / "weights").open("wb") as file:
        file.truncate(size + 4096)

    def peak(source):
        command = [build / "moonfuse", "rewrite", source, "-o", tmp_path / "out.onnx", "--no-builtin"]
        _, status, usage = os.wait4(os.posix_spawn(command[0], command, os.environ), 0)
        assert status == 0
        return usage.ru_maxrss << 10

    usual = peak(write(tmp_path / "small.onnx", adder()))
    assert peak(write(tmp_path / "in.onnx", model)) < usual + size // 8
    assert (tmp_path / "out.onnx.data").stat().st_size == size + WEIGHTS.nbytes
    (tmp_path / "out.onnx.data").unlink()


def test_a_list_of_small_numbers_is_held_as_the_file_has_it(resave, tmp_path):
    size, model = 32 << 20, adder()
    tensor = model.graph.initializer.add(name="large", data_type=onnx.TensorProto.INT64, dims=[size])
    tensor.MergeFromString(b"\x3a\x80\x80\x80\x10" + bytes(size))  # int64_data: a byte for each zero
    source = write(tmp_path / "in.onnx", model)
    room = (4 * size, 4 * size)  # half of what the numbers take once decoded
    resave(source, tmp_path / "out.onnx", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, room))
    assert (tmp_path / "out.onnx").stat().st_size == source.stat().st_size
