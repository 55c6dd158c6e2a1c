from whisper_spec.options import DecodeOptions


def test_min_silence_is_named_as_unused_beside_a_pause_and_so_in_live_input():
    options = DecodeOptions(min_silence=2)
    assert not list(options.unused_warnings(has_draft=False))
    for overruled in (options.changed({"pause": 1}), options.for_live()):
        (warning,) = overruled.unused_warnings(has_draft=False)
        assert "nothing uses --min-silence" in warning
