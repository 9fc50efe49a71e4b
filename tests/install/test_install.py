"""Each way to install moonfuse does the main job, from a folder that knows nothing of the checkout."""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import onnxruntime
import pytest
import tokenizers

INHERITED = {k: v for k, v in os.environ.items() if not re.match("MAKE|MFLAGS|PYTHONPATH|LUA_", k)}
LLAMA = "tests/cases/exports/llama-dynamo18/model.onnx"


def run(*command, cwd, **variables):
    done = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env=INHERITED | variables,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def files_under(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


def is_fused(model):
    return b"\x22\x07Softmax" not in model.read_bytes()  # as a node's op_type


def examples_in(page, language):
    found = re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    assert found
    return found


@pytest.fixture
def work(root, tmp_path):
    """A folder with the examples and a model."""
    shutil.copytree(root / "examples", tmp_path, dirs_exist_ok=True)
    shutil.copy(root / LLAMA, tmp_path)
    assert not is_fused(tmp_path / "model.onnx")
    return tmp_path


# ---- make install ----


@pytest.fixture(scope="module")
def prefix(root, tmp_path_factory):
    folder = tmp_path_factory.mktemp("install") / "my prefix"
    run("make", "install", f"PREFIX={folder}", cwd=root)
    return folder


@pytest.fixture
def compile_c(prefix, work):
    def build(source, *flags, asking=("--cflags", "--libs")):
        found = run(
            "pkg-config", *asking, "moonfuse", cwd=work, PKG_CONFIG_PATH=str(prefix / "lib/pkgconfig")
        )
        run(
            "cc",
            "-Wall",
            "-Wextra",
            "-Werror",
            source,
            *shlex.split(found),
            *flags,
            "-o",
            "program",
            cwd=work,
        )
        return work / "program"

    return build


def libraries_of(package):
    return run("pkg-config", "--cflags", "--libs", package, cwd="/").split()


def static_needs(prefix):
    needed = run("pkg-config", "--static", "--libs-only-l", "moonfuse.pc", cwd=prefix / "lib/pkgconfig")
    return needed.replace("-lmoonfuse", "").split()


def test_the_command(prefix, work):
    run(prefix / "bin/moonfuse", "rewrite", "model.onnx", "-o", "fused.onnx", "--strict", cwd=work)
    assert is_fused(work / "fused.onnx")
    page = run("man", "moonfuse", cwd=work, MANPATH=str(prefix / "share/man"))
    assert re.search(r"moonfuse rewrite IN -o OUT.*--no-builtin\s+leave out", page, re.DOTALL)


def test_only_the_headers_names_are_exported(prefix):
    def exported(library):
        return set(run("nm", "-D", "--defined-only", "-j", library, cwd=prefix / "lib").split())

    headers = "".join(header.read_text() for header in (prefix / "include/moonfuse").glob("*.h"))
    declared = set(re.findall(r"MF_API [^;(]*\b(mf_\w+)\(", headers))
    assert exported("libmoonfuse.so") == declared | {"luaopen_moonfuse"}
    assert exported("lua/5.4/moonfuse.so") == {"luaopen_moonfuse"}
    assert "[libmoonfuse.so.0]" in run("readelf", "-d", "libmoonfuse.so", cwd=prefix / "lib")
    in_archive = run("nm", "-g", "--defined-only", "-j", "libmoonfuse.a", cwd=prefix / "lib").split()
    assert set(in_archive) == declared | {"luaopen_moonfuse"}


@pytest.mark.parametrize("language", ["cc -x c -std=c99", "c++ -x c++ -std=c++11"])
def test_the_header_is_c99_and_cxx(prefix, work, language):
    (work / "host").write_text("#include <moonfuse.h>\nint main(void) { return !mf_version(); }\n")
    flags = ["-Wall", "-Wextra", "-pedantic", "-Werror", f"-I{prefix}/include", f"-L{prefix}/lib"]
    run(*language.split(), "host", *flags, "-lmoonfuse", cwd=work)
    run("./a.out", cwd=work, LD_LIBRARY_PATH=str(prefix / "lib"))


def test_the_docs_c_example(root, prefix, work, compile_c):
    [example] = examples_in(root / "docs/embedding.md", "c")
    (work / "host.c").write_text(example)
    report = json.loads(run(compile_c("host.c"), cwd=work, LD_LIBRARY_PATH=str(prefix / "lib")))
    assert report["nodes"]["after"] < report["nodes"]["before"]
    assert is_fused(work / "fused.onnx")


OWN_OP_OUTPUT = "6 nodes became 1\nbefore: 0.365 0.730 2.191 2.921\nafter: 0.365 0.730 2.191 2.921\n"


def test_a_host_with_its_own_op(prefix, work, compile_c):
    program = compile_c("embed/own_op.c", "-std=c99", "-pedantic", "-lm")
    assert (
        run(program, "embed/own_op.onnxtxt", cwd=work, LD_LIBRARY_PATH=str(prefix / "lib")) == OWN_OP_OUTPUT
    )


def test_the_static_library(prefix, work, compile_c):
    libraries = static_needs(prefix)
    program = compile_c("embed/own_op.c", prefix / "lib/libmoonfuse.a", *libraries, asking=["--cflags"])
    assert run(program, "embed/own_op.onnxtxt", cwd=work) == OWN_OP_OUTPUT


def test_a_host_that_reloads_while_it_serves(prefix, work, compile_c):
    rules = work / "mine.lua"
    rules.write_text("function rule.first(x) return Sin(x), Sin(x) end")
    program = compile_c("embed/server.c", "-pthread", "-ldl", asking=["--cflags"])
    environment = INHERITED | {"LD_LIBRARY_PATH": str(prefix / "lib")}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen([program, rules], cwd=work, env=environment, **pipes) as server:

        def rules_in_force():
            server.stdin.write("model.onnx\tfused.onnx\n")
            return json.loads(server.stdout.readline())["rules"].keys() & {"first", "second"}

        def reload(text):
            rules.write_text(text)
            server.send_signal(signal.SIGHUP)
            return server.stdout.readline()

        assert rules_in_force() == {"first"}
        assert "mine.lua:1:" in reload("function (")
        assert rules_in_force() == {"first"}
        assert reload("function rule.second(x) return Sin(x), Sin(x) end") == "reloaded\n"
        assert rules_in_force() == {"second"}
    assert server.returncode == 0
    assert is_fused(work / "fused.onnx")


def test_the_lua_module_in_a_stock_lua(prefix, work):
    module = prefix / "lib/lua/5.4/moonfuse.so"
    assert "liblua" not in run("ldd", module, cwd=work)
    run(
        "lua5.4", "embed/rewrite.lua", "model.onnx", "fused.onnx", cwd=work, LUA_CPATH=f"{module.parent}/?.so"
    )
    assert is_fused(work / "fused.onnx")


# A host with a Lua of its own, which takes one more statement before it runs a script.
LUA_HOST = """#include <lauxlib.h>
#include <lualib.h>
int luaopen_moonfuse(lua_State *L);
int main(void) {
  lua_State *L = luaL_newstate();
  luaL_openlibs(L);
  %s
  if (luaL_dostring(L, "arg = {'model.onnx', 'fused.onnx'} dofile 'embed/rewrite.lua'"))
    return puts(lua_tostring(L, -1));
  lua_close(L);
}
"""


def test_the_lua_module_in_a_hosts_own_state(prefix, work, compile_c):
    (work / "host.c").write_text(LUA_HOST % "")
    program = compile_c("host.c", *libraries_of("lua5.4"), asking=["--cflags"])
    run(program, cwd=work, LUA_CPATH=f"{prefix}/lib/lua/5.4/?.so")
    assert is_fused(work / "fused.onnx")


@pytest.mark.parametrize("library", ["libmoonfuse.so", "libmoonfuse.a"])
def test_a_host_registers_the_lua_module_itself(prefix, work, compile_c, library):
    (work / "host.c").write_text(LUA_HOST % 'luaL_requiref(L, "moonfuse", luaopen_moonfuse, 0);')
    flags = [prefix / "lib" / library, *libraries_of("lua5.4"), *static_needs(prefix)]
    program = compile_c("host.c", *flags, asking=["--cflags"])
    run(program, cwd=work, LD_LIBRARY_PATH=str(prefix / "lib"))
    assert is_fused(work / "fused.onnx")


@pytest.mark.parametrize("library", ["libmoonfuse.so", "libmoonfuse.a"])
def test_a_host_that_links_luajit(prefix, work, compile_c, library):
    (work / "host.c").write_text(
        "#include <lauxlib.h>\n#include <lualib.h>\n#include <moonfuse.h>\n"
        "int main(void) {\n"
        "  lua_State *L = luaL_newstate();\n"
        "  luaL_openlibs(L);\n"
        "  mf_engine *engine;\n  mf_result *result;\n  mf_error err;\n"
        '  mf_model_source model = {.path = "model.onnx"};\n'
        '  mf_rewrite_options options = {.output = "fused.onnx"};\n'
        "  if (mf_engine_new(NULL, &engine, &err) || mf_engine_rewrite(engine, &model, &options, &result, &err))\n"
        "    return puts(err.message);\n"
        '  return luaL_dostring(L, "print(jit.version)");\n'
        "}\n"
    )
    flags = [*libraries_of("luajit"), prefix / "lib" / library, *static_needs(prefix)]
    program = compile_c("host.c", *flags, asking=["--cflags"])
    assert run(program, cwd=work, LD_LIBRARY_PATH=str(prefix / "lib")).startswith("LuaJIT")
    assert is_fused(work / "fused.onnx")


PROCESSORS_AFTER_LOADING = """
import ctypes, os, sys
for library in sys.argv[1:]: ctypes.CDLL(library)
print(len(os.sched_getaffinity(0)))
"""


@pytest.mark.usefixtures("provider")
def test_loading_pins_nothing_under_omp_proc_bind(prefix):
    libraries = [prefix / f"lib/libmoonfuse{kind}.so" for kind in ["", "_ort", "_provider"]]
    said = run(sys.executable, "-c", PROCESSORS_AFTER_LOADING, *libraries, cwd=prefix, OMP_PROC_BIND="true")
    assert int(said) == len(os.sched_getaffinity(0))


def test_a_host_that_openmp_has_pinned_keeps_its_processors(prefix, work, compile_c):
    (work / "host.c").write_text(
        "#include <moonfuse.h>\n#include <omp.h>\n#include <stdio.h>\n"
        "int main(void) {\n"
        "  mf_pool *pool;\n  mf_error err;\n"
        "  if (!omp_get_proc_bind() || mf_pool_new(0, &pool, &err)) return 1;\n"
        '  printf("%d", mf_pool_parallel(pool)->threads);\n'
        "}\n"
    )
    said = run(
        compile_c("host.c", "-fopenmp"), cwd=work, LD_LIBRARY_PATH=str(prefix / "lib"), OMP_PROC_BIND="true"
    )
    assert int(said) == len(os.sched_getaffinity(0))


@pytest.mark.usefixtures("provider")
def test_the_provider_from_c(root, prefix, work, compile_c):
    headers = run("make", "--eval=show: ; echo $(ORT_INCLUDE)", "show", cwd=root).strip()
    [runtime] = Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so.*")
    (work / "libonnxruntime.so.1").symlink_to(runtime)
    shutil.copy(root / "tests/cases/exports/bert-ts17/model.onnx", work)
    (work / "mine.lua").write_text("print 'my rules are loaded'")
    program = compile_c("embed/provider.c", "-isystem", headers, runtime, asking=["--cflags"])
    command = (
        f"{shlex.join(map(str, [program, prefix / 'lib/libmoonfuse_provider.so']))} model.onnx mine.lua 2>&1"
    )
    said = run("sh", "-c", command, cwd=work, LD_LIBRARY_PATH=str(work))
    assert "my rules are loaded" in said
    assert re.search(r"^computed \w+$", said, re.MULTILINE)


def test_destdir_and_uninstall(root, prefix, tmp_path):
    settings = [f"DESTDIR={tmp_path}", "PREFIX=/opt/moonfuse"]
    run("make", "install", *settings, cwd=root)
    assert files_under(tmp_path / "opt/moonfuse") == files_under(prefix)
    assert (
        (tmp_path / "opt/moonfuse/lib/pkgconfig/moonfuse.pc").read_text().startswith("prefix=/opt/moonfuse\n")
    )
    run("make", "uninstall", *settings, cwd=root)
    assert not files_under(tmp_path)


# ---- pip ----

# These two build everything again. What they test is the packaging, so they do it without optimizing.
QUICKLY = {"CFLAGS": "-O0"}


def check_package(work, requirement):
    """Installs in a fresh environment, and generates text with a tiny model on the provider."""
    run(sys.executable, "-m", "venv", "fresh", cwd=work)
    run(
        "fresh/bin/pip",
        "install",
        "--no-compile",
        requirement,
        "onnxruntime",
        "tokenizers<1",
        cwd=work,
        **QUICKLY,
    )
    run("fresh/bin/moonfuse", "rewrite", "model.onnx", "-o", "by command.onnx", cwd=work)
    assert is_fused(work / "by command.onnx")

    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({f"w{i}": i for i in range(1000)}, "w0"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    words.save(str(work / "tokenizer.json"))
    (work / "tokenizer_config.json").write_text('{"eos_token": "w999"}')
    text = run(
        "fresh/bin/python", "generate/generate.py", ".", "w5 w9 w7", "--tokens=12", "--compare", cwd=work
    )
    assert re.fullmatch(r"w5 w9 w7( w\d+){12}\n", text)


@pytest.mark.usefixtures("plugin")
def test_make_dist(root, work):
    run("make", "dist", f"DIST={work / 'dist'}", cwd=root, **QUICKLY)
    [archive], [wheel] = work.glob("dist/*.tar.gz"), work.glob("dist/*-abi3-manylinux_2_28_*.whl")
    with tarfile.open(archive) as sources, zipfile.ZipFile(wheel) as package:
        assert {"Makefile", "src/moonfuse.h", "rules", "tests"} <= {
            n.partition("/")[2] for n in sources.getnames()
        }
        assert {"moonfuse/py.typed", "moonfuse/_native.pyi"} <= set(package.namelist())
        assert not [name for name in package.namelist() if name.startswith("moonfuse.libs/lib")]
        assert b"Lua.org" in package.read("moonfuse/NOTICES.txt")
    check_package(work, wheel)
    for example in [
        e for page in ["embedding", "provider"] for e in examples_in(root / f"docs/{page}.md", "python")
    ]:
        run("fresh/bin/python", "-c", example, cwd=work)
    run("fresh/bin/moonfuse", "lua", "embed/rewrite.lua", "model.onnx", "by script.onnx", cwd=work)
    assert is_fused(work / "by script.onnx")


@pytest.mark.usefixtures("plugin")
def test_pip_install_from_git(root, work):
    if not (root / ".git").exists():
        pytest.skip("this is no git checkout")
    check_package(work, f"git+{root.as_uri()}")
