"""Reports to test with: a realistic one on a real tokenizer, and one whose every string is hostile."""

from functools import cache

from chatfuzz.data.case import Case
from chatfuzz.data.results import (
    Coverage,
    Evidence,
    Finding,
    Place,
    Problem,
    Report,
    Side,
    Tally,
    TargetResult,
)
from chatfuzz.loading.reference import Reference
from chatfuzz.loading.sources import load
from chatfuzz.rendering.evidence import evidence_of, side_of

SOURCE = "HuggingFaceTB/SmolLM3-3B"
HOSTILE = (
    "\x1b[2J\x1b]0;x\x07\x00\r\x9b\u202e\u2028\ud800\uffff\ufe0f [/bold][link=x]:smile: ]]> Алматы "
    "\"'></pre></title><img src=x onerror='window.injected=1'><script>window.injected=1</script>"
)
RAW = "\x1b\x07\x00\r\x9b\u202e\u2028\ud800\uffff\ufe0f"


@cache
def smollm3():
    return Reference(load(SOURCE))


def finding(id="messages_kept-3fa91c2b", **fields):
    defaults = {
        "property": id.partition("-")[0],
        "severity": "error",
        "message": "A message is lost.",
        "case": {"messages": [{"role": "user", "content": "a"}]},
    }
    return Finding(id=id, **defaults | fields)


def realistic_target():
    reference = smollm3()

    def reproduce(id):
        return ["chatfuzz", "check", SOURCE, "--case", f"my cases/{id}.json"]

    system = Case([{"role": "system", "content": "Сәлем\u200b!"}, {"role": "user", "content": "Алматы 🌤"}])
    text = reference.render(system)
    unclosed = finding(
        "turns_closed-7be01d44",
        message="The system turn is never closed: '<|im_end|>' is missing before the next turn.",
        why="The turn runs into the next one,\n    so the model reads the user as the system.",
        case=system.to_dict(),
        count=212,
        seed=0,
        evidence=evidence_of(side_of(reference, "reference", text), char=text.index("<|im_start|>user")),
        reproduce=reproduce("turns_closed-7be01d44"),
    )
    accent = Case([{"role": "user", "content": "Cafe\u0301 in Almaty?"}])
    text = reference.render(accent)
    normalised = finding(
        "adapter_parity-0c11aa90",
        message="The adapter normalises the text to NFC.",
        why="The served model reads other IDs than the ones that it was evaluated on.",
        path="adapter",
        case=accent.to_dict(),
        evidence=evidence_of(
            side_of(reference, "adapter", text.replace("e\u0301", "é")), side_of(reference, "reference", text)
        ),
        reproduce=reproduce("adapter_parity-0c11aa90"),
    )
    template = evidence_of(
        Side(label="now", text="{% for m in messages %}\n{{ m.content | trim }}\n{% endfor %}"),
        Side(label="locked", text="{% for m in messages %}\n{{ m.content }}\n{% endfor %}"),
    )
    prefix = evidence_of(
        Side(label="next turn", text="<a>\nhi\n<b>\nyes"),
        Side(label="this turn", text="<a>\nhi\n<b>\n<think>"),
    )
    unclosed.places = [
        Place(line=12, column=9, source="\t\t{{- 'ә' ~ system }}", start=6, width=12),
        Place(line=3, column=401, source="x" * 80 + "{% if tools %}" + "y" * 80, start=83, width=8),
    ]
    unclosed.template_file, unclosed.remedy = "model/chat_template.jinja", "Close the turn."
    unclosed.patch = "--- a\n+++ b\n@@ -12 +12 @@\n-{{ system }}\n+{{ system }}<|im_end|>\n"
    normalised.features = ["combining"]
    return TargetResult(
        source=SOURCE,
        family="smollm3",
        cases=512,
        seed=0,
        properties={
            "direct_equals_split": Tally(checked=512),
            "adapter_parity": Tally(checked=512, violated=1),
            "turns_closed": Tally(checked=512, violated=212),
            "calls_kept": Tally(checked=90, violated=90),
            "prefix_stable": Tally(checked=300, violated=4),
            "loss_mask": Tally(not_run="the template has no generation block"),
            "media_placeholders": Tally(not_applicable=512),
        },
        findings=[
            finding(
                "calls_kept-91d2e6f0", known=True, reason="Reported upstream.", message="A past call is lost."
            ),
            finding(
                "prefix_stable-55aa0b17",
                severity="warning",
                message="The prefix is rewritten.",
                evidence=prefix,
            ),
            unclosed,
            normalised,
        ],
        problems=[Problem(kind="lock", name="template default", message="It changed.", evidence=template)],
        capabilities={"tools": "supported", "developer role": "refused"},
        transitions={
            "system>user": 200,
            "user>assistant": 310,
            "assistant>user": 150,
            "user>answer": 400,
            "assistant>closed": 9,
        },
        coverage=Coverage(reached=30, total=31, unreached=[(42, "  {%- if python_tools -%}")]),
        notes=["transformers was 4.57.0 in the lock."],
    )


def realistic():
    return Report(versions={"chatfuzz": "0.1.0", "transformers": "5.0.0"}, targets=[realistic_target()])


def many(number):
    full = realistic_target()
    clean = TargetResult(
        source="", cases=512, properties={name: Tally(checked=9) for name in full.properties}
    )
    kinds = [full, clean, clean, TargetResult(source="", error="There is no template.")]
    targets = [
        kinds[n % 4].model_copy(update={"source": f"templates/model-{n}.jinja", "family": None})
        for n in range(number)
    ]
    return Report(targets=targets)


def hostile():
    h = HOSTILE
    side = Side(label=h, text=h, ids=[1, 2], tokens=[h, h], special=[0])
    evidence = Evidence(actual=side, expected=side.model_copy(update={"ids": [1, 3]}), char=3, token=1)
    plain = Evidence(actual=Side(label=h, text=h), char=0)
    shared = {
        "property": h,
        "message": h,
        "why": h,
        "case": {"messages": [h, h], h: h},
        "path": h,
        "reproduce": [h],
        "places": [Place(line=1, column=1, source=h, start=3, width=9)],
        "template_file": h,
        "remedy": h,
        "patch": f"-{h}\n+{h}",
    }
    target = TargetResult(
        source=h,
        family=h + "!",
        properties={h: Tally(checked=1), h + "2": Tally(not_run=h)},
        findings=[
            finding(h, evidence=evidence, **shared),
            finding(h, known=True, reason=h, evidence=plain, **shared),
        ],
        problems=[Problem(kind=kind, name=h, message=h, evidence=evidence) for kind in ("lock", "snapshot")],
        capabilities={h: h},
        transitions={f"{h}>{h}": 1},
        coverage=Coverage(reached=1, total=2, unreached=[(1, h)]),
        notes=[h],
    )
    return Report(versions={h: h}, targets=[target, TargetResult(source=h, error=h)])
