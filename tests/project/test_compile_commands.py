import json


def database(workspace, **commands):
    entries = [
        {"directory": f"{workspace.root}/build", "file": f"../{name}.{kind}", "command": command}
        for key, command in commands.items()
        for name, kind in [key.split("_")]
    ]
    workspace.write("build/compile_commands.json", json.dumps(entries))


def test_reads_nvcc_as_cmake_calls_it(workspace):
    workspace.write("build/includes.rsp", '-I"../in clude" -isystem=/opt/sdk\n')
    database(
        workspace,
        a_cu='ccache nvcc -forward-unknown-to-host-compiler -ccbin=/evil -DA=1,B -DS=\\"x,y\\" '
        "--options-file includes.rsp -O3 -std=c++17 --expt-extended-lambda "
        '"--generate-code=arch=compute_80,code=[compute_80,sm_80]" '
        "-gencode arch=compute_90a,code=sm_90a "
        '-Xcompiler=-fPIC -Xcompiler "-Wall -fplugin=evil.so -Wp,-MD,x" -Werror all-warnings '
        "-MD -MT a.o -MF a.d -x cu -c ../a.cu -o a.o",
    )
    options = workspace.project().build_options(workspace.root / "a.cu")
    assert options.include_dirs == (f"{workspace.root}/in clude",)
    assert options.defines == ("A=1", "B", 'S="x,y"')
    assert (options.std, options.arch) == ("c++17", ("sm_80", "sm_90a"))
    assert options.nvcc_flags == (
        *("-isystem", "/opt/sdk", "-O3", "--expt-extended-lambda"),
        *("-Xcompiler=-fPIC", "-Xcompiler=-Wall", "-Werror=all-warnings"),
    )


def test_a_new_kernel_borrows_flags_and_an_unlisted_port_is_not_built(workspace):
    database(workspace, a_cu="nvcc -DCUDA -c ../a.cu", b_cpp="c++ -DHOST -Werror -c ../b.cpp")
    assert workspace.project().build_options(workspace.root / "new.cu").defines == ("CUDA",)
    workspace.write("b.cpp", "int listed = HOST;\n")
    workspace.write("port.cpp", "not for this platform\n")
    report = workspace.report("compile")
    stage = report["stages"]["compile"]
    assert (report["exit"], stage["files"], stage["skipped"][0]["path"]) == (0, 1, "port.cpp")


def test_a_broken_database_is_named(workspace):
    workspace.write("a.cpp", "")
    workspace.write("compile_commands.json", "[{")
    done = workspace.nfc("compile")
    assert (done.returncode, "not a compile database" in done.stderr) == (2, True)
