"""Replay a family's regressions, and generate nothing."""

from __future__ import annotations

from functools import partial

from chatfuzz.data.case import Case
from chatfuzz.data.errors import ChatfuzzError
from chatfuzz.data.results import Problem, TargetResult
from chatfuzz.engine.judge import violations
from chatfuzz.engine.run import Run
from chatfuzz.engine.siblings import with_siblings
from chatfuzz.engine.target import Target
from chatfuzz.properties.rendering import template_renders
from chatfuzz.runs.check import Job, Session, opened
from chatfuzz.storage.regressions import Regression


def replay(job: Job) -> TargetResult:
    """The result holds only what concerns the regressions. A note that names one says why it was left out."""
    try:
        with opened(job) as session:
            result = with_siblings(session.target, partial(_replay, session))
            return session.complete(result, gate=False)
    except ChatfuzzError as error:
        return job.failure(str(error))


def _replay(session: Session, target: Target) -> TargetResult:
    regressions = target.regressions
    run = Run(target, session.properties)
    run.replay()
    result = run.result()
    ids = {regression.id for regression in regressions}
    crashes = [f for f in result.failing() if f.property == template_renders.name and f.id not in ids]
    result.findings = [finding for finding in result.findings if finding.id in ids]
    result.properties, result.transitions = {}, {}
    for finding in result.findings:
        session.save(finding)
    # No property is violated where the template gives no prompt, but that proves no fix.
    for regression in regressions:
        if crashes and regression.id not in run.collector.findings and _crashes(run, regression):
            result.problems = [p for p in result.problems if p.name != regression.id]
            message = f"Its case gives no prompt, so it cannot be judged. {crashes[0].message}"
            result.problems.append(Problem(kind="regression", name=regression.id, message=message))
    return result


def _crashes(run: Run, regression: Regression) -> bool:
    if run.stopped:
        return True
    return bool(violations(template_renders, run.subject.render(Case.from_dict(regression.case))))
