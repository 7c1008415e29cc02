from nfc_tools.cli import options
from nfc_tools.cli.session import open_selection, run_stage


@options.with_groups
def command(
    scope: options.Scope,
    build: options.Build,
    output: options.Output,
    time_budget: options.TimeBudget = None,
) -> None:
    """Compile, and show each kernel's registers, shared memory and spills.

    A header stands for the sources that include it.

    \b
    Examples:
      nfc compile
      nfc compile csrc/softmax.cu --arch sm_80 --arch sm_90 -I csrc/include
    """
    from nfc_tools.compile import stage

    project, selection = open_selection(scope, build)
    deadline = stage.deadline_for(project, time_budget)
    run_stage(
        lambda each: stage.run(each, selection, deadline=deadline),
        project,
        selection,
        output,
    )
