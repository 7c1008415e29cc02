import json

FAULT = "__global__ void old(int n) { if (threadIdx.x < n) __syncthreads(); }\n"


def test_old_findings_survive_moving_and_reformatting_but_new_ones_fail(workspace):
    workspace.write("a.cu", FAULT)
    workspace.write("a.py", "import os\n")
    assert workspace.nfc("lint").returncode == 1
    assert workspace.nfc("baseline", "--no-compile").returncode == 0
    workspace.write("a.cu", "// Moved.\n\n" + FAULT)
    workspace.nfc("format")
    report = workspace.report("lint")
    assert (report["exit"], report["stages"]["lint"]["baselined"]) == (0, 2)

    with (workspace.root / "a.cu").open("a") as file:
        file.write(FAULT.replace("old", "young"))
    assert [each["line"] for each in workspace.report("lint")["findings"]] == [7]


def test_a_finding_that_is_added_above_an_old_twin_is_the_one_shown(workspace):
    workspace.write("a.cu", FAULT)
    workspace.nfc("baseline", "--no-compile")
    workspace.write("a.cu", FAULT.replace("old", "young").replace("< n", "== 0") + FAULT)
    assert [each["line"] for each in workspace.report("lint")["findings"]] == [1]


def test_a_known_compile_failure_is_not_called_compiled(workspace):
    workspace.write("a.cpp", "int a = absent;\n")
    workspace.write("b.cpp", "int b;\n")
    workspace.nfc("baseline")
    report = workspace.report("compile")
    stage = report["stages"]["compile"]
    assert (report["exit"], stage["files"], stage["skipped"][0]["path"]) == (0, 1, "a.cpp")
    workspace.write("a.cpp", "int a = absent;\nint c = other;\n")
    assert [each["line"] for each in workspace.report("compile")["findings"]] == [2]


def test_recording_some_paths_keeps_the_rest_and_drops_what_is_fixed(workspace):
    for name in "abc":
        workspace.write(f"{name}.py", "import os\n")
    workspace.nfc("baseline")
    workspace.write("a.py", "")
    (workspace.root / "c.py").unlink()
    workspace.nfc("baseline", "a.py")
    stored = json.loads((workspace.root / "nfc-baseline.json").read_text())
    assert [entry["path"] for entry in stored["findings"]] == ["b.py"]


def test_format_version_1_is_read_and_a_later_one_is_refused(workspace):
    workspace.write("a.cpp", "int a = absent + 1;\n")
    entry = {"path": "a.cpp", "stage": "compile", "rule": "compile-error", "code": "int a absent 1"}
    for version, status in ((1, 0), (2, 2)):
        stored = {"version": version, "findings": [{**entry, "count": 1}]}
        workspace.write("nfc-baseline.json", json.dumps(stored))
        assert workspace.nfc("compile").returncode == status


def test_sources_that_the_baseline_had_no_time_for_wait_until_they_change(workspace):
    workspace.write("old.cpp", "int a = absent;\n")
    workspace.write("user.cpp", '#include "h.h"\n')
    workspace.write("h.h", "int b;\n")

    def compile_stage(*arguments):
        stage = workspace.report("check", *arguments)["stages"]["compile"]
        waiting = [each["path"] for each in stage["skipped"] if "nfc baseline" in each["message"]]
        return stage["status"], stage["files"], waiting

    assert "2 left for the next" in workspace.nfc("baseline", "--time-budget=0").stdout
    assert compile_stage() == ("skipped", 0, ["old.cpp", "user.cpp"])
    assert compile_stage("old.cpp") == ("failed", 1, [])
    assert compile_stage("-DOTHER")[0] == "failed"
    assert workspace.nfc("compile").returncode == 1
    workspace.write("h.h", "int b = absent;\n")
    assert compile_stage() == ("failed", 1, ["old.cpp"])
    workspace.write("h.h", "int c;\n")
    workspace.nfc("baseline")
    assert compile_stage() == ("passed", 1, [])
    assert "not-yet-compiled" not in (workspace.root / "nfc-baseline.json").read_text()
