"""Checkpoint folders in the layouts that users bring, made from the real small models."""

import json
import shutil

import torch
from safetensors.torch import load_file, save_file

from whisper_spec.checkpoints.catalog import parse_model_name
from whisper_spec.checkpoints.checkpoint import Checkpoint


def original(name):
    checkpoint = Checkpoint(parse_model_name(name))
    return checkpoint.weight_files[0].parent


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text(encoding="utf-8")) | changes), encoding="utf-8")


def copy_checkpoint(name, folder, edit=None, **config):
    """`edit` maps the tensors to those that the copy holds."""
    source = original(name)
    shutil.copytree(source, folder, ignore=shutil.ignore_patterns("*.safetensors", "*.bin"))
    edit_json(folder / "config.json", **config)
    if edit:
        tensors = edit(load_file(source / "model.safetensors"))
        save_file({key: value.contiguous() for key, value in tensors.items()}, folder / "model.safetensors")
    else:
        (folder / "model.safetensors").symlink_to(source / "model.safetensors")
    return folder


def distil_layout(name, folder, layers, decoder_only=False):
    """The model's own encoder with some of its decoder layers, in half precision, as distil-Whisper is made."""

    def keep_layers(tensors):
        kept = {}
        for key, tensor in tensors.items():
            parts = key.split(".")
            if parts[1:3] == ["decoder", "layers"]:
                if int(parts[3]) not in layers:
                    continue
                parts[3] = str(layers.index(int(parts[3])))
            if not (decoder_only and parts[1] == "encoder"):
                kept[".".join(parts)] = tensor.half()
        return kept

    architecture = "WhisperForCausalLM" if decoder_only else "WhisperForConditionalGeneration"
    return copy_checkpoint(name, folder, keep_layers, decoder_layers=len(layers), architectures=[architecture])


def large_v3_layout(name, folder):
    """The same model with large-v3's vocabulary, which has one more language, and its 128 mel bins."""
    from whisper_spec.audio.features import mel_filters

    new_id = 50_358

    def widen(tensors):
        table = tensors["model.decoder.embed_tokens.weight"]
        tensors["model.decoder.embed_tokens.weight"] = torch.cat([table[:new_id], table[new_id - 1 :]])
        overlap = torch.from_numpy(mel_filters(80) @ mel_filters(128).T)
        blend = overlap / overlap.sum(1, keepdim=True)
        tensors["model.encoder.conv1.weight"] = torch.einsum(
            "oik,ij->ojk", tensors["model.encoder.conv1.weight"], blend
        )
        return tensors

    copy_checkpoint(name, folder, widen, vocab_size=51_866, num_mel_bins=128)
    tokenizer = json.loads((folder / "tokenizer.json").read_text(encoding="utf-8"))
    added = [token | {"id": token["id"] + (token["id"] >= new_id)} for token in tokenizer["added_tokens"]]
    added.append(added[1] | {"id": new_id, "content": "<|yue|>"})
    edit_json(folder / "tokenizer.json", added_tokens=sorted(added, key=lambda token: token["id"]), post_processor=None)
    generation = json.loads((folder / "generation_config.json").read_text())
    suppressed = [token + (token >= new_id) for token in generation["suppress_tokens"]]
    edit_json(folder / "generation_config.json", suppress_tokens=suppressed, no_timestamps_token_id=50_364)
    return folder


def english_only_layout(name, folder):
    """Marked as the `.en` models are, whose prompt has no language or task."""
    copy_checkpoint(name, folder)
    generation = json.loads((folder / "generation_config.json").read_text())
    kept = {key: value for key, value in generation.items() if key not in ("lang_to_id", "task_to_id")}
    changes = {"is_multilingual": False, "forced_decoder_ids": [[1, generation["no_timestamps_token_id"]]]}
    (folder / "generation_config.json").write_text(json.dumps(kept | changes))
    return folder
