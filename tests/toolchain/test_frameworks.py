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
