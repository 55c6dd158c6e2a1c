"""The language that each file is scored in, which decides its normaliser and whether it counts words or characters."""

from collections import Counter
from collections.abc import Mapping, Sequence

from whisper_spec.evaluation.dataset import Item
from whisper_spec.languages import WRITTEN_WITHOUT_SPACES, is_unspaced
from whisper_spec.options import DecodeOptions

_STRAY_SHARE = 0.1  # a language that is detected less often is taken for a wrong guess


def scoring_languages(
    items: Sequence[Item], detected: Mapping[Item, str | None], options: DecodeOptions
) -> dict[Item, str | None]:
    """As given, or else the one most often detected among references of the same kind of script. So a file is
    scored in the same units whether it was heard rightly, taken for another language, or not read at all."""
    if options.task == "translate":
        return dict.fromkeys(items, "en")
    given = options.languages[0] if len(options.languages) == 1 else None
    unspaced = {item: is_unspaced(item.reference or "") for item in items}

    counts_by_script: dict[bool, Counter[str]] = {False: Counter(), True: Counter()}
    for item, language in detected.items():
        fits_script = (language in WRITTEN_WITHOUT_SPACES) == unspaced[item]
        if language and fits_script:
            counts_by_script[unspaced[item]][language] += 1

    languages = {}
    for item in items:
        counts = counts_by_script[unspaced[item]]
        likeliest = _likeliest(detected.get(item), counts, unspaced[item])
        languages[item] = item.language or given or likeliest
    return languages


def _likeliest(detected: str | None, counts: Counter[str], unspaced: bool) -> str | None:
    if detected and counts[detected] and counts[detected] / counts.total() >= _STRAY_SHARE:
        return detected
    if counts:
        [(commonest, _)] = counts.most_common(1)
        return commonest
    return "zh" if unspaced else None
