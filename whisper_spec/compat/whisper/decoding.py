"""openai-whisper's calls on a spectrogram. Our pipeline starts from samples, so each says what to use."""

from whisper_spec.compat.arguments import left_out

FROM_SAMPLES = "Give the samples to model.transcribe(audio), or to model.transcriber.detect_language(audio)"

decode = left_out("decode on a spectrogram", FROM_SAMPLES)
detect_language = left_out("detect_language on a spectrogram", FROM_SAMPLES)
DecodingOptions = left_out("DecodingOptions", "Give its fields to model.transcribe(audio) as keywords")
