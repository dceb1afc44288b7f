"""Text that templates, tokenizers and gateways get wrong, by class."""

from __future__ import annotations

from collections.abc import Sequence
from random import Random

from hypothesis import strategies as st

from chatfuzz.strategies.recipes import from_recipe

CLASSES: dict[str, tuple[str, ...]] = {
    "kazakh_cyrillic": (
        "Сәлеметсіз бе!",
        "Алматыда бүгін ауа райы қандай?",
        "Өтінемін, қысқаша жауап беріңіз.",
        "Ғылым мен білім — ұлттың құндылығы.",
        "Гауһар үйге кеш оралды",
        "Іле өзені, Ile river, ІI іi",
        "ӘҒҚҢӨҰҮҺІ әғқңөұүһі",
        "Жаңбыр жауса, қолшатыр ал.",
    ),
    "kazakh_latin": (
        "Sälemetsız be!",
        "Almatyda bügın aua raiy qandai?",
        "Ğylym men bılım — ūlttyñ qūndylyğy.",
        "Şyğys, İle özenı, IŞ ış",
        "ÄĞÑÖŪÜŞİ äğñöūüşı",
        "Sa'lemetsiz be, o'tinemin, g'ylym men u'i'",
        "Qazaqstan Respy'bli'kasy",
    ),
    "russian": ("Какая сегодня погода в Алматы?", "Ёжик шёл домой, съев щи.", "Пожалуйста, ответь коротко."),
    "german": ("Grüße aus Köln!", "Die STRAẞE ist größer als gedacht.", "Übermäßig süße Äpfel"),
    "english": (
        "Hello",
        "What is the weather like today?",
        "Return the word READY.",
        "It is 21 degrees, and SUNNY",
        "None of the above is true",
        "the user asked the assistant about the system",
    ),
    "quotes": ("it's", "it’s ʼokʼ ʻa ‘b’ `c` ´d", '"quoted"', "«ёлочки» „unten“ “high”", "'both' \"kinds\""),
    "cjk": ("今天天气怎么样？", "東京は晴れです。", "안녕하세요", "𠮷野家"),
    "right_to_left": ("مرحبا بالعالم", "שלום עולם", "قازاقشا \u202bمәтін\u202c \u200f"),
    "emoji": ("🙂", "👩\u200d👩\u200d👧 🇰🇿", "❤\ufe0f 👍🏽 1\ufe0f\u20e3"),
    "normal_forms": (
        "\u0439 \u0438\u0306",
        "\u00e4 a\u0308 \u016b u\u0304",
        "\u0130 I\u0307 i\u0307",
        "\ufb01 \u2460 \uff21 x\u00b2 \u212b \u2026",
        "\u0301a\u0323\u0307\u0328",
    ),
    "invisible": ("a\u200bb", "\ufeffa", "a\u00adb\u2060c\u200c", "a\u00a0b\u3000c\u2009d", "\ue000 \ufffd"),
    "control": ("a\x00b", "\x1b[31mred\x1b[0m", "a\x07\x08\x7f", "a\x0b\x0c\x1cb"),
    "line_endings": ("a\nb", "a\r\nb", "a\rb", "a\n\nb", "a\n\n\n\nb", "a\u2028b\u2029c\x85d"),
    "white_space": ("a  b", "a\tb", "def f():\n    return  1", "a \n b", "a" + " " * 17 + "1"),
    "json": ('{"temperature": 21.0, "city": "Алматы"}', "[1, true, null]", '"text"', "42", "null", "{}"),
    "html": ('<b class="x">a &amp; b</b>', "1 < 2 && 3 > 2", "<!-- note --><br/>"),
    "jinja": ("{{ 7 * 7 }}", "{% if x %}y{% endif %}", "{# note #}", "%s {0} ${x}"),
    "backslashes": ("C:\\new\\table", "\\n \\u0041 \\\\", "ends with \\", '\\"'),
    "markdown": (
        "# Title\n\n- one\n- two",
        "```python\nprint('x')\n```",
        "**bold** | _a_ | [l](u)",
        "### Response:",
    ),
}
EDGES = (" ", "\n", "\n\n", "\t", "\r\n", "  ", "\u00a0", "\n ", " \n")
BLANKS = ("", "", "", " ", "\n")
_WEIGHTED = (*CLASSES, *["kazakh_cyrillic", "kazakh_latin"] * 3, "english")


def make_text(
    random: Random, classes: Sequence[str] = _WEIGHTED, literals: Sequence[str] = (), *, blank: bool = True
) -> str:
    """One to four pieces, at times with white space at an edge, one of `literals`, or a great length."""
    roll = random.random()
    if blank and roll > 0.97:
        return random.choice(BLANKS)
    pieces = [random.choice(CLASSES[random.choice(classes)]) for _ in range(1 + int(roll * 40) % 4)]
    # Drawn whether or not there are literals, so that a template's literals change nothing else.
    place, which = random.random(), random.random()
    if literals and place > 0.85:
        pieces.insert(int(place * 997) % (len(pieces) + 1), literals[int(which * len(literals))])
    text = random.choice((" ", " ", "\n", "")).join(pieces)
    if 0.76 < roll <= 0.9:
        text = random.choice(EDGES) + text
    if 0.82 < roll <= 0.96:
        text += random.choice(EDGES)
    if 0.96 < roll <= 0.963:
        text *= 1 + random.choice((600, 2500, 9000)) // len(text)
    return text


def texts(*classes: str, literals: Sequence[str] = (), blank: bool = True) -> st.SearchStrategy[str]:
    """Mixtures of the named `CLASSES` (by default all, Kazakh above all) and of a model's own `literals`."""
    if unknown := set(classes) - CLASSES.keys():
        raise ValueError(f"unknown text class {min(unknown)!r}; choose from {', '.join(CLASSES)}")
    return from_recipe(lambda random: make_text(random, classes or _WEIGHTED, literals, blank=blank))


def kazakh() -> st.SearchStrategy[str]:
    """Kazakh in Cyrillic, in Latin, and in the apostrophe spelling."""
    return texts("kazakh_cyrillic", "kazakh_latin", blank=False)
