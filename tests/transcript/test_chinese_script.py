import pytest

from whisper_spec.options import DecodeOptions
from whisper_spec.transcript.chinese_script import ChineseScript
from whisper_spec.transcript.decoded import DecodedSegment, DecodedWord, Scores


def converted(texts, tag=None, language="zh"):
    """Each text is a window of one recording, with a word for each character."""
    script, scores = ChineseScript(), Scores(0, language, None, 0.0, 0.0, 0.0, 0.0)
    segments = [DecodedSegment(0, 1, [DecodedWord([], character) for character in text], scores) for text in texts]
    for segment in segments:
        script.convert([segment], DecodeOptions(language=tag).script)
    assert all(len(word.text) == 1 for segment in segments for word in segment.words)
    return [segment.text for segment in segments]


@pytest.mark.parametrize("tag", ["zh-CN", "zh_cn", "ZH-Hans", "zh-Hans-TW", "en,zh-SG", "zh_CN.UTF-8"])
def test_a_tag_chooses_simplified_characters(tag):
    assert converted(["頭髮長了", "头发长了"], tag) == ["头发长了"] * 2


@pytest.mark.parametrize("tag", ["zh-TW", "zh-Hant", "zh-HK", "cmn-Hant-CN"])
def test_a_tag_chooses_traditional_characters_by_their_neighbours(tag):
    assert converted(["头发", "出发", "以后"], tag) == ["頭髮", "出發", "以後"]


def test_with_no_tag_the_first_text_that_shows_a_script_decides():
    assert converted(["你好", "我們說", "他们说"], "zh") == ["你好", "我們說", "他們說"]
    assert converted(["你好", "他们说", "我們說"]) == ["你好", "他们说", "我们说"]


def test_text_that_is_right_stays_as_it_is():
    assert converted(["台灣的鄰里"], "zh-TW") == ["台灣的鄰里"]
    assert converted(["效果显著"], "zh-CN") == ["效果显著"]
    assert converted(["東京に出発"], "zh-CN,ja", language="ja") == ["東京に出発"]
