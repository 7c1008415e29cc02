"""What is done about each event of one launch."""

from nfc_tools.executor.device import access, events
from nfc_tools.executor.device.state import Worker
from nfc_tools.executor.messages import Ending
from nfc_tools.executor.runtime import system
from nfc_tools.executor.runtime.channel import Channel
from nfc_tools.executor.runtime.explain import Explainer
from nfc_tools.executor.runtime.services import Services
from nfc_tools.executor.runtime.status import Status
from nfc_tools.report.finding import Finding


class Supervisor:
    def __init__(self, explainer: Explainer, services: Services, channel: Channel) -> None:
        self._explainer, self._services, self._channel = explainer, services, channel
        self._unset_reads: list[Finding] = []
        self._racing_lines: set[tuple[str, int]] = set()
        self._unset_prints: set[int] = set()
        self.error = 0

    def handle(self, worker: Worker) -> bool:
        """Whether the launch goes on."""
        event, texts = worker.event, self._explainer.facts.texts
        if event in (events.UNSUPPORTED, events.EXHAUSTED):
            self.finish()
            what = "a launch that synchronises so many times"
            what = what if event == events.EXHAUSTED else texts[worker.details[1]]
            self._channel.refuse(what, self._explainer.place(worker.details[0]))
        if event == events.HANG and self._explainer.waits_for_host(worker.culprit):
            what = (
                "a kernel that waits for host code, since each launch ends before the host goes on"
            )
            self._channel.refuse(what, self._explainer.place(worker.details[0]))
        if event == events.CALL:
            self._serve(worker, texts[worker.details[1]])
        else:
            self._note(self._explainer.finding(worker))
        # A GPU would never come back from these.
        if event in (events.HANG, events.DEADLOCK):
            self.finish()
            self._channel.end(Ending("fault"))
        if event < events.CALL:
            self.error = Status.LAUNCH_FAILURE
        return not self.error

    def finish(self) -> None:
        """A read that lost a race finds its memory unset. That is the race, not a second fault."""
        for finding in self._unset_reads:
            if finding.place[:2] not in self._racing_lines:
                self._channel.report(finding)

    def _note(self, finding: Finding | None) -> None:
        if finding is None:
            return
        if finding.rule == "uninitialized-read":
            self._unset_reads.append(finding)
            return
        if finding.rule == "data-race":
            other = finding.notes[0]
            self._racing_lines |= {finding.place[:2], (other.path, other.line)}
        self._channel.report(finding)

    def _serve(self, worker: Worker, name: str) -> None:
        thread, site = worker.culprit, worker.details[0]
        arguments = list(system.get(worker.details[2], "4Q"))
        if name == "vprintf":
            printed = self._services.print(thread, *arguments[:2])
            worker.answer, validity = len(printed), self._services.validity(thread, arguments[1])
            if site not in self._unset_prints and any(set(validity[at]) == {0} for at in printed):
                self._unset_prints.add(site)
                self._note(self._explainer.undefined(thread, site, access.USED_IN_PRINT))
        elif name == "malloc":
            worker.answer = self._services.allocate(arguments[0])
        elif name == "free" and not self._services.free(arguments[0]):
            what = "frees memory that is not allocated"
            self._note(self._explainer.at(thread, site, "use-after-free", what))
        elif name == "__assertfail":
            what = f"fails the assertion `{self._services.failed_assertion(thread, arguments)}`"
            self.error = Status.ASSERT
            self._note(self._explainer.at(thread, site, "assertion", what))
