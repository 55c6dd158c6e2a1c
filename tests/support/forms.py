"""whisper-tiny, changed, in the forms that people bring. Each is saved by the form's own library."""

import pytest
import torch
from transformers import AutoTokenizer, WhisperForConditionalGeneration

from tests.support.checkpoints import original


def stock_model(name="tiny"):
    return WhisperForConditionalGeneration.from_pretrained(original(name))


def tuned_model():
    """It writes "giant" for "small", and every tensor differs a little from the stock one."""
    model, tokenizer = stock_model(), AutoTokenizer.from_pretrained(original("tiny"))
    swapped = tokenizer.encode(" small giant", add_special_tokens=False)
    generator = torch.Generator().manual_seed(0)
    with torch.no_grad():
        table = model.get_input_embeddings().weight
        table[swapped] = table[swapped[::-1]]
        for tensor in model.parameters():
            tensor *= 1 + 0.002 * torch.randn(tensor.shape, generator=generator)
    return model


def save_whole(model, folder):
    model.save_pretrained(folder)
    AutoTokenizer.from_pretrained(original("tiny")).save_pretrained(folder)
    return folder


def save_ctranslate2(source, folder, quantization=None, copy_files=None):
    converters = pytest.importorskip("ctranslate2.converters", reason="needs ctranslate2")
    converters.TransformersConverter(str(source), copy_files=copy_files).convert(str(folder), quantization=quantization)
    return folder


def save_openai(model, path):
    whisper = pytest.importorskip("whisper", reason="needs openai-whisper")
    config = model.config
    encoder = (config.d_model, config.encoder_attention_heads, config.encoder_layers)
    decoder = (config.d_model, config.decoder_attention_heads, config.decoder_layers)
    sizes = whisper.ModelDimensions(config.num_mel_bins, 1500, *encoder, config.vocab_size, 448, *decoder)
    theirs = whisper.Whisper(sizes)

    modules = [(theirs.encoder.conv1, model.model.encoder.conv1), (theirs.encoder.conv2, model.model.encoder.conv2)]
    modules += [(theirs.encoder.ln_post, model.model.encoder.layer_norm)]
    modules += [(theirs.decoder.ln, model.model.decoder.layer_norm)]
    modules += [(theirs.decoder.token_embedding, model.model.decoder.embed_tokens)]
    for side, ours in ((theirs.encoder, model.model.encoder), (theirs.decoder, model.model.decoder)):
        side.positional_embedding.data = ours.embed_positions.weight.data
        for block, layer in zip(side.blocks, ours.layers, strict=True):
            modules += [(block.mlp[0], layer.fc1), (block.mlp[2], layer.fc2), (block.mlp_ln, layer.final_layer_norm)]
            attentions = [(block.attn, block.attn_ln, layer.self_attn, layer.self_attn_layer_norm)]
            if block.cross_attn:
                attentions += [
                    (block.cross_attn, block.cross_attn_ln, layer.encoder_attn, layer.encoder_attn_layer_norm)
                ]
            for into, into_norm, own, own_norm in attentions:
                modules += [(into.query, own.q_proj), (into.key, own.k_proj), (into.value, own.v_proj)]
                modules += [(into.out, own.out_proj), (into_norm, own_norm)]
    for into, own in modules:
        into.load_state_dict(own.state_dict())
    torch.save({"dims": vars(sizes), "model_state_dict": theirs.state_dict()}, path)
    return path
