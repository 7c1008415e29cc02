def test_the_nearest_project_header_is_found_with_no_settings(workspace):
    source = workspace.write("one/src/a.cu", '#include "lib/util.h"\n#include <vector>\n')
    near = workspace.write("one/include/lib/util.h", '# /* odd */ include "util.h"\n')
    workspace.write("two/include/lib/util.h", "")
    workspace.write("scripts/vector", "#!/bin/sh\n")
    reach = workspace.project().includes.reach(source)
    assert reach.headers == (near,)
    assert (reach.guessed_dirs, reach.unresolved) == (
        (f"{workspace.root}/one/include",),
        ("vector",),
    )


def test_a_source_with_a_computed_include_may_include_anything(workspace):
    header = workspace.write("chosen.h", "")
    computed = workspace.write("a.cu", "#include CHOSEN\n")
    prose = workspace.write("b.cu", "// do not #include anything\n")
    assert workspace.project().includes.includers({header}, [computed, prose]) == [computed]
