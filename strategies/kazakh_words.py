"""Kazakh words, composed from stems and endings by vowel harmony, in Cyrillic and in two Latin spellings."""

from __future__ import annotations

from hypothesis import strategies as st

_STEMS = """
ат үй қала сөз кітап ғылым өзен жаңбыр әке ұлт іс гауһар шаңырақ түйе бала көл дәрігер жүрек орман ит
мұғалім аға тіл қыз ырыс жиһаз
"""
_FRONT, _BACK, _VOICELESS, _NASAL = "әеіөүи", "аоұы", "кқпстфхшщчцбвгд", "мнң"
_TO_FRONT = str.maketrans("аығқ", "еігк")
# Each ending in its back form: after a vowel, a voiceless consonant, a nasal, and any other.
_NUMBER = (("",) * 4, ("лар", "тар", "дар", "дар"))
_OWNER = (("",) * 4, ("м", "ым", "ым", "ым"), ("ң", "ың", "ың", "ың"), ("ңыз", "ыңыз", "ыңыз", "ыңыз"))
_CASE = (
    ("",) * 4,
    ("ның", "тың", "ның", "дың"),
    ("ға", "қа", "ға", "ға"),
    ("да", "та", "да", "да"),
    ("дан", "тан", "нан", "дан"),
)
_SHARED = dict(zip("абвгдезклмнопрстфхһжқ", "abvgdezklmnoprstfhhjq", strict=True))
_LATIN = str.maketrans(_SHARED | dict(zip("әғңөұүшыіийу", "äğñöūüşyıiiu", strict=True)))
_MARKED = ("a'", "g'", "n'", "o'", "u", "u'", "s'", "y", "i", "i'", "i'", "y'")
_APOSTROPHES = str.maketrans(_SHARED | dict(zip("әғңөұүшыіийу", _MARKED, strict=True)))
_CAPITALS = str.maketrans("iı", "İI")


def _inflected(word: str, *endings: tuple[str, ...]) -> str:
    front = next(letter for letter in reversed(word) if letter in _FRONT + _BACK) in _FRONT
    for forms in endings:
        sounds = (_FRONT + _BACK, _VOICELESS, _NASAL, word[-1])
        ending = next(form for form, letters in zip(forms, sounds, strict=True) if word[-1] in letters)
        if ending.startswith("ы"):
            word = word[:-1] + word[-1].translate(str.maketrans("пқк", "бғг"))
        word += ending.translate(_TO_FRONT) if front else ending
    return word


def cyrillic_words() -> st.SearchStrategy[str]:
    """A noun with its number, owner and case. Shrinks towards the bare stem `ат`."""
    return st.builds(_inflected, *map(st.sampled_from, (_STEMS.split(), _NUMBER, _OWNER, _CASE)))


def in_latin(text: str) -> str:
    return text.translate(_LATIN)


def with_apostrophes(text: str) -> str:
    return text.translate(_APOSTROPHES)


def mixed_words() -> st.SearchStrategy[str]:
    """A word that changes script part of the way through. Shrinks towards `аt`."""

    def switched(word: str, place: int, latin_first: bool) -> str:
        cut = 1 + place % (len(word) - 1)
        return in_latin(word[:cut]) + word[cut:] if latin_first else word[:cut] + in_latin(word[cut:])

    return st.builds(switched, cyrillic_words(), st.integers(0, 8), st.booleans())


def sentences(words: st.SearchStrategy[str]) -> st.SearchStrategy[str]:
    """Shrinks towards one word and a full stop."""

    def sentence(chosen: list[str], end: str) -> str:
        text = " ".join(chosen)
        return text[0].translate(_CAPITALS).upper() + text[1:] + end

    return st.builds(sentence, st.lists(words, min_size=1, max_size=4), st.sampled_from(".?!"))
