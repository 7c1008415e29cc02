from nfc_tools.cli import options
from nfc_tools.cli.session import open_project, run_stage
from nfc_tools.project.selection import select


def command(
    paths: options.Paths = None,
    arch: options.Arch = None,
    include_dirs: options.IncludeDirs = None,
    defines: options.Defines = None,
    std: options.Std = None,
    since: options.Since = None,
    configuration: options.Configuration = None,
    shard: options.Shard = None,
    time_budget: options.TimeBudget = None,
    jobs: options.Jobs = None,
    no_cache: options.NoCache = False,
    output_format: options.OutputFormat = options.Format.text,
    output_file: options.OutputFile = None,
) -> None:
    """Compile, and show each kernel's registers, shared memory and spills.

    A header stands for the sources that include it.

    \b
    Examples:
      nfc compile
      nfc compile csrc/softmax.cu --arch sm_80 --arch sm_90 -I csrc/include
    """
    from nfc_tools.compile import stage

    project = open_project(
        paths,
        no_cache=no_cache,
        jobs=jobs,
        include_dirs=include_dirs,
        defines=defines,
        std=std,
        arch=arch,
        configuration=configuration,
    )
    selection = select(project, paths or [], since, shard)
    deadline = stage.deadline_for(project, time_budget)
    run_stage(
        lambda each: stage.run(each, selection, deadline=deadline),
        project,
        selection,
        output_format,
        output_file,
    )
