"""The same checkpoint in the other tools' formats."""

import os
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import click

from apps.peers.telemetry import OPENVINO_OPT_OUT
from whisper_spec.audio.features import mel_filters
from whisper_spec.checkpoints.checkpoint import Checkpoint, Shape
from whisper_spec.checkpoints.files import read_json
from whisper_spec.system.atomic import atomic_file

# In order: a later entry may be part of an earlier one.
_GGML_NAMES = {
    "layers": "blocks",
    "self_attn_layer_norm": "attn_ln",
    "encoder_attn_layer_norm": "cross_attn_ln",
    "final_layer_norm": "mlp_ln",
    "self_attn": "attn",
    "encoder_attn": "cross_attn",
    "q_proj": "query",
    "k_proj": "key",
    "v_proj": "value",
    "out_proj": "out",
    "fc1": "mlp.0",
    "fc2": "mlp.2",
    "encoder.layer_norm": "encoder.ln_post",
    "decoder.layer_norm": "decoder.ln",
    "embed_positions.weight": "positional_embedding",
    "embed_tokens": "token_embedding",
}


def to_ctranslate2(checkpoint: Checkpoint, folder: Path) -> None:
    if not (folder / "ctranslate2" / "tokenizer.json").is_file():
        from ctranslate2.converters import TransformersConverter

        converter = TransformersConverter(
            str(checkpoint.folder), copy_files=["preprocessor_config.json", "tokenizer.json"]
        )
        converter.convert(str(folder / "ctranslate2"), quantization="int8", force=True)


def to_openvino(checkpoint: Checkpoint, folder: Path, optimum_cli: str) -> None:
    """The exporter needs an older transformers than ours, so it is a program from another environment."""
    exported = folder / "openvino"
    if exported.is_dir():
        return
    if not shutil.which(optimum_cli):
        raise click.UsageError(
            f"There is no {optimum_cli} to export the model for OpenVINO. Install optimum-intel and "
            "'openvino-telemetry>=2026.5.1' in an environment of their own, and give its program as --optimum-cli."
        )
    unfinished = folder / "openvino.partial"
    command = [optimum_cli, "export", "openvino", "--model", str(checkpoint.folder)]
    command += ["--task", "automatic-speech-recognition-with-past"]  # a decoder that keeps its keys and values
    command += ["--weight-format", "int8", str(unfinished)]
    subprocess.run(command, env=os.environ | OPENVINO_OPT_OUT, stdout=sys.stderr, check=True)
    unfinished.rename(exported)


def to_ggml(checkpoint: Checkpoint, folder: Path, whisper_cli: Path) -> None:
    if (folder / "ggml-q8_0.bin").is_file():
        return
    from transformers.convert_slow_tokenizer import bytes_to_unicode

    shape, byte_of = Shape.of(checkpoint), {letter: byte for byte, letter in bytes_to_unicode().items()}
    vocabulary = read_json(checkpoint.folder / "vocab.json")
    filters = mel_filters(shape.num_mel_bins)
    audio = (shape.max_source_positions, shape.d_model, shape.encoder_attention_heads, shape.encoder_layers)
    text = (shape.max_target_positions, shape.d_model, shape.decoder_attention_heads, shape.decoder_layers)
    with atomic_file(folder / "ggml-f16.bin") as file:

        def write_ints(*values: int) -> None:
            file.write(struct.pack(f"<{len(values)}i", *values))

        write_ints(0x67676D6C, shape.vocab_size, *audio, *text, shape.num_mel_bins, 1, *filters.shape)
        file.write(filters.tobytes())
        write_ints(len(vocabulary))
        for token in sorted(vocabulary, key=vocabulary.__getitem__):
            write_ints(len(token))
            file.write(bytes(byte_of[letter] for letter in token))
        for name in (name for name in checkpoint.tensors if name != "proj_out.weight"):
            tensor = checkpoint.tensors[name]
            is_half = tensor.ndim > 1 and "positions" not in name
            tensor = tensor[:, None] if "conv" in name and tensor.ndim == 1 else tensor
            for ours, theirs in _GGML_NAMES.items():
                name = name.replace(ours, theirs)
            write_ints(tensor.ndim, len(name), is_half, *reversed(tensor.shape))
            file.write(name.encode() + (tensor.half() if is_half else tensor.float()).numpy().tobytes())
    quantise = whisper_cli.with_name("whisper-quantize")
    subprocess.run(
        [quantise, folder / "ggml-f16.bin", folder / "ggml-q8_0.bin", "q8_0"], check=True, capture_output=True
    )
    (folder / "ggml-f16.bin").unlink()
