"""The page in a real browser."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

from chatfuzz.reports.html import write_html
from tests.reports.samples import RAW, hostile, many, realistic

BROWSER = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --allow-file-access-from-files --dump-dom"
)
# The page allows no script but its own, so the test looks at it from an outer page.
OUTER = """<!doctype html><meta charset="utf-8"><pre></pre>
<iframe src="report.html{fragment}" style="width: {width}px; height: 800px"></iframe>
<script>onload = () => {{
  const view = frames[0], page = view.document, all = selector => [...page.querySelectorAll(selector)];
  document.querySelector("pre").textContent = JSON.stringify((() => {{ {script} }})());
}}</script>"""

pytestmark = pytest.mark.skipif(BROWSER is None, reason="no Chromium or Chrome on PATH")


@pytest.fixture
def look(tmp_path):
    def look(report, script, *flags, fragment="", width=1200):
        write_html(report, tmp_path / "report.html")
        outer = tmp_path / "outer.html"
        outer.write_text(OUTER.format(script=script, fragment=fragment, width=width), "utf-8")
        if hasattr(os, "geteuid") and os.geteuid() == 0:
            flags += ("--no-sandbox",)
        arguments = [
            BROWSER,
            *FLAGS.split(),
            *flags,
            f"--user-data-dir={tmp_path / 'profile'}",
            outer.as_uri(),
        ]
        dom = subprocess.run(arguments, capture_output=True, check=True, timeout=180).stdout.decode()
        return json.loads(html.unescape(re.search("<pre>(.*?)</pre>", dom, re.DOTALL)[1]))

    return look


@pytest.mark.parametrize(("scheme", "width"), [("light", 1200), ("dark", 420)])
def test_findings_are_tokens_aligned_at_the_difference(look, scheme, width):
    seen = look(
        realistic(),
        """const marks = all(".aligned .marked").slice(0, 2);
        const open = all(".finding[id]").map(box => [box.querySelector("code").textContent, box.open]);
        all("details").forEach(box => box.open ||= box.matches(".finding"));
        return {
          open: open.map(([id, shown]) => [id.split("-")[0], shown]),
          places: all(".place mark").map(mark => mark.textContent),
          added: all("#t1-0 .added").map(line => line.textContent),
          marks: marks.map(chip => chip.firstChild.textContent),
          boxes: marks.map(chip => chip.getBoundingClientRect()),
          hidden: all(".t u").map(u => u.textContent),
          colours: new Set(all(".prompt .t").map(chip => view.getComputedStyle(chip).backgroundColor)).size,
          background: view.getComputedStyle(page.body).backgroundColor,
          overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
          text: page.body.innerText,
          pairs: all(".pairs td.known").length,
        }""",
        f"--blink-settings=preferredColorScheme={int(scheme == 'light')}",
        width=width,
    )
    order = ["turns_closed", "adapter_parity", "prefix_stable", "calls_kept"]
    assert seen["open"] == [[name, name in order[:2]] for name in order]
    assert seen["places"] == ["'ә' ~ system", "if tools"]
    assert seen["added"][-1] == "+{{ system }}<|im_end|>"
    assert seen["marks"] == ["af", "afe"]
    upper, lower = seen["boxes"]
    assert upper["left"] == lower["left"] < lower["right"] < width
    assert upper["bottom"] <= lower["top"]
    assert {"\\u200b", "\\u0301"} <= set(seen["hidden"])
    assert seen["colours"] >= 4
    assert (int(re.search(r"\d+", seen["background"])[0]) > 128) == (scheme == "light")
    assert (seen["overflow"], seen["pairs"]) == (0, 5)
    for text in (
        "developer role",
        "30 of 31",
        "python_tools",
        "Reported upstream.",
        "+ '{{ m.content | trim }}",
    ):
        assert text in seen["text"]


def test_hostile_text_stays_text(look, tmp_path):
    seen = look(
        hostile(),
        """return [view.injected ?? null, all("img, [src], [onerror], link").length, all("script").length,
          all("a").every(a => a.getAttribute("href")[0] == "#"), page.body.textContent]""",
    )
    assert seen[:4] == [None, 0, 1, True]
    assert "<script>window.injected=1</script>" in seen[4]
    assert not set((tmp_path / "report.html").read_bytes().decode()) & set(RAW)


def test_hundreds_of_targets_can_be_filtered_and_linked_to(look):
    seen = look(
        many(786),
        """const shown = selector => all(selector).filter(box => box.offsetHeight).length;
        const set = (id, value) => {
          page.getElementById(id).value = value;
          page.getElementById(id).dispatchEvent(new Event("input"));
          return [shown("#shared .finding"), shown(".target"), page.getElementById("count").textContent];
        };
        const seen = [all(".target[open], .finding:target[open]").map(box => box.id), set("search", "")];
        seen.push(all("#shared a").every(a => page.querySelector(a.hash + " code").textContent
          == a.closest(".finding").querySelector("code").textContent));
        page.getElementById("failing").click();
        return [...seen, shown(".target"), set("search", "MODEL-784 rewritten"), set("kind", "patch"),
          set("search", "")]""",
        fragment="#t5-1",
    )
    assert seen == [
        ["t5", "t5-1"],
        [3, 786, ""],
        True,
        393,
        [1, 1, "1 found"],
        [0, 0, "0 found"],
        [1, 197, "197 found"],
    ]
