"""Whisper's languages, and the ways in which people name them."""

import difflib
import re
import unicodedata

from whisper_spec.errors import OptionError

_TABLE = """
en:english zh:chinese de:german es:spanish ru:russian ko:korean fr:french ja:japanese pt:portuguese tr:turkish
pl:polish ca:catalan nl:dutch ar:arabic sv:swedish it:italian id:indonesian hi:hindi fi:finnish vi:vietnamese
he:hebrew uk:ukrainian el:greek ms:malay cs:czech ro:romanian da:danish hu:hungarian ta:tamil no:norwegian th:thai
ur:urdu hr:croatian bg:bulgarian lt:lithuanian la:latin mi:maori ml:malayalam cy:welsh sk:slovak te:telugu
fa:persian lv:latvian bn:bengali sr:serbian az:azerbaijani sl:slovenian kn:kannada et:estonian mk:macedonian
br:breton eu:basque is:icelandic hy:armenian ne:nepali mn:mongolian bs:bosnian kk:kazakh sq:albanian sw:swahili
gl:galician mr:marathi pa:punjabi si:sinhala km:khmer sn:shona yo:yoruba so:somali af:afrikaans oc:occitan
ka:georgian be:belarusian tg:tajik sd:sindhi gu:gujarati am:amharic yi:yiddish lo:lao uz:uzbek fo:faroese
ht:haitian_creole ps:pashto tk:turkmen nn:nynorsk mt:maltese sa:sanskrit lb:luxembourgish my:myanmar bo:tibetan
tl:tagalog mg:malagasy as:assamese tt:tatar haw:hawaiian ln:lingala ha:hausa ba:bashkir jw:javanese su:sundanese
yue:cantonese
"""
NAMES = {code: name.replace("_", " ") for code, name in (entry.split(":") for entry in _TABLE.split())}
_OTHER_NAMES = {
    "burmese": "my",
    "valencian": "ca",
    "flemish": "nl",
    "haitian": "ht",
    "letzeburgesch": "lb",
    "pushto": "ps",
    "panjabi": "pa",
    "moldavian": "ro",
    "moldovan": "ro",
    "sinhalese": "si",
    "castilian": "es",
    "mandarin": "zh",
    "nb": "no",
    "jv": "jw",
    "iw": "he",
    "fil": "tl",
    "filipino": "tl",
    "farsi": "fa",
    "cmn": "zh",
}
CODES = {code: code for code in NAMES} | {name: code for code, name in NAMES.items()} | _OTHER_NAMES

_SCRIPTS = dict.fromkeys(("hans", "cn", "sg", "my"), "Hans") | dict.fromkeys(("hant", "tw", "hk", "mo"), "Hant")
WRITTEN_RIGHT_TO_LEFT = frozenset({"ar", "fa", "he", "ps", "sd", "ur", "yi"})
WRITTEN_WITHOUT_SPACES = frozenset({"zh", "ja", "th", "lo", "my", "yue", "km", "bo"})
UNSPACED_LETTER = re.compile("[\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u2e80-\u9fff\uf900-\ufaff\uff00-\uffef]")
_SPOKEN_SYMBOLS = frozenset("%‰&@+=×÷±°§％＆＠＋＝")


def is_spoken(character: str) -> bool:
    """Whether it takes time to say, as letters, digits, currency signs and % do, and punctuation does not."""
    return character.isalnum() or character in _SPOKEN_SYMBOLS or unicodedata.category(character) == "Sc"


def is_unspaced(text: str) -> bool:
    return 2 * len(UNSPACED_LETTER.findall(text)) > sum(map(str.isalpha, text))


def language_code(name: str) -> str:
    """Whisper's code for `de`, `DE`, `German` or `de-DE`."""
    key = re.split("[-_]", name.strip().lower())[0]
    if key in CODES:
        return CODES[key]
    close = difflib.get_close_matches(key, NAMES.values(), n=1, cutoff=0.75)
    hint = f"Did you mean {close[0].title()}?" if close else "Give a code or an English name, such as de or German."
    raise OptionError(f"Whisper knows no language {name!r}. {hint}")


def chinese_script(names: str | None) -> str | None:
    """Hans or Hant, if a tag in the list, such as zh-CN or zh-Hant, says which."""
    for name in (names or "").lower().split(","):
        language, *subtags = re.split("[-_.]", name.strip())
        if CODES.get(language) in ("zh", "yue") and (scripts := [_SCRIPTS[tag] for tag in subtags if tag in _SCRIPTS]):
            return scripts[0]  # a script comes before a region, and overrules it
    return None


def language_codes(names: str | None) -> tuple[str, ...]:
    """The codes in a list such as `de,en`. None and `auto` give none, which allows all."""
    if names is None or names.strip().lower() == "auto":
        return ()
    return tuple(dict.fromkeys(language_code(name) for name in names.split(",")))
