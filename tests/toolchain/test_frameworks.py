def test_torch_is_found_without_importing_it_and_brings_its_flags(workspace, tmp_path):
    site = "../env/lib/python3.12/site-packages"
    workspace.write(f"{site}/torch/__init__.py", "raise SystemExit(9)\n")
    workspace.write(f"{site}/torch/utils/cpp_extension.py", "flags = ['-std=c++20']\n")
    workspace.write(f"{site}/torch/include/torch/extension.h", "#include <cublas_stand_in.h>\n")
    for release in ("12", "13"):
        workspace.write(f"{site}/nvidia/cu{release}/include/cublas_stand_in.h", "")
    workspace.write(
        "a.cu",
        """
        #include <torch/extension.h>
        static_assert(__cplusplus >= 202002L);
        #if !defined(__CUDA_NO_HALF_OPERATORS__) || defined(__CUDA_NO_HALF2_OPERATORS__)
        #error wrong flags
        #endif
        """,
    )
    workspace.write("nfc.toml", 'nvcc-flags = ["-U__CUDA_NO_HALF2_OPERATORS__"]\n')
    report = workspace.report("compile", env={"VIRTUAL_ENV": str(tmp_path / "env")})
    assert (report["findings"], report["exit"]) == ([], 0)


def test_paddle_gets_its_own_imitation_of_torch_and_doctor_names_what_it_includes(workspace):
    site = ".venv/lib/python3.12/site-packages"
    workspace.write(".venv/pyvenv.cfg", "")
    workspace.write(f"{site}/paddle/include/paddle/extension.h", "#include <ATen/ATen.h>\n")
    workspace.write(f"{site}/paddle/include/paddle/phi/api/include/compat/ATen/ATen.h", "")
    workspace.write(f"{site}/torch/include/ATen/ATen.h", "#error the real one\n")
    workspace.write("a.cpp", "#include <paddle/extension.h>\n#include <ATen/ATen.h>\n")
    assert workspace.report("compile")["exit"] == 0
    has_cudnn = workspace.write("b.cu", "#include <cudnn.h>\n")
    is_installed = workspace.report("compile", has_cudnn)["exit"] == 0
    has_cudnn.unlink()
    assert ("pip install nvidia-cudnn" in workspace.nfc("doctor").stdout) != is_installed
