"""Give a finding its places in the template, and its remedy."""

from __future__ import annotations

from chatfuzz.data.case import Case
from chatfuzz.data.results import Finding
from chatfuzz.engine.ids import Signature, alike
from chatfuzz.locate.places import file_of, places_of
from chatfuzz.locate.remedies import concerns_template, remedy_for
from chatfuzz.locate.scene import Fault
from chatfuzz.properties.base import Property
from chatfuzz.rendering.subject import Subject


def fault_of(finding: Finding, prop: Property) -> Fault:
    signature = Signature.of(prop.name, finding)
    return Fault(Case.from_dict(finding.case), prop, lambda rendering: alike(prop, signature, rendering))


def explain(finding: Finding, prop: Property, subject: Subject) -> None:
    finding.remedy = remedy_for(finding, prop)
    if concerns_template(finding, prop):
        fault = fault_of(finding, prop)
        finding.places = places_of(fault, subject, thorough=finding.severity == "error")
        if finding.places:
            finding.template_file = file_of(subject.reference.template_for(fault.case), subject.bundle)
