"""A LoRA adapter, merged into its base model by peft."""

import warnings
from importlib.util import find_spec
from pathlib import Path

from whisper_spec.checkpoints.catalog import parse_model_name
from whisper_spec.checkpoints.conversion.converted import Converted
from whisper_spec.checkpoints.files import ADAPTER_CONFIG, ModelFiles, has_tokenizer, is_foreign, read_json
from whisper_spec.errors import ModelError
from whisper_spec.system.warning_capture import quiet_transformers


def base_name(folder: Path) -> str:
    settings = read_json(folder / ADAPTER_CONFIG)
    base = str(settings.get("base_model_name_or_path"))
    return f"{base}@{settings['revision']}" if settings.get("revision") else base


def base_weights(folder: Path, model_dir: Path | None) -> list[Path]:
    """Fetches them."""
    base = base_name(folder)
    try:
        files = ModelFiles(parse_model_name(base), model_dir)
        weights = files.weights(files.folder())
        if is_foreign(weights):
            raise ModelError("It is not in the transformers format.")
    except ModelError as error:
        place = f"base_model_name_or_path in {folder / ADAPTER_CONFIG}"
        raise ModelError(f"Cannot load {base}, which is the {place}. {error}") from error
    return weights


def convert(path: Path, base: Path) -> Converted:
    """`base` is the base model's folder."""
    if not find_spec("peft"):
        raise ModelError(f'{path.parent} is an adapter, which needs the lora extra. Run: pip install -e ".[lora]"')
    import peft
    import torch
    import transformers

    config = read_json(base / "config.json")
    if config.get("model_type") != "whisper":
        raise ValueError(f"its base is a {config.get('model_type')} model, and only Whisper's adapters are merged")
    with quiet_transformers(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        warnings.filterwarnings("error", ".*missing adapter keys")  # peft would leave those layers untuned
        model = transformers.WhisperForConditionalGeneration.from_pretrained(base, dtype=torch.float32)
        if not read_json(path.with_name(ADAPTER_CONFIG)).get("ensure_weight_tying"):
            # The output shares its weights with the embeddings, and merging into one must not change the other.
            model.proj_out.weight = torch.nn.Parameter(model.proj_out.weight.detach().clone())
        try:
            merged = peft.PeftModel.from_pretrained(model, path.parent, torch_device="cpu").merge_and_unload()
        except RuntimeError as error:
            if "size mismatch" not in str(error):
                raise
            raise ValueError("its sizes are not its base's. If it added tokens, merge it with peft first") from error

    tensors = dict(merged.named_parameters())  # which names tied weights once
    if "proj_out.weight" in tensors and tensors["proj_out.weight"].equal(merged.get_input_embeddings().weight):
        del tensors["proj_out.weight"]
    config |= {"tie_word_embeddings": "proj_out.weight" not in tensors, "_name_or_path": str(base)}
    generation_paths = [folder / "generation_config.json" for folder in (path.parent, base)]
    generation = next((read_json(each) for each in generation_paths if each.is_file()), None)
    return Converted(config, generation, tensors.items(), path.parent if has_tokenizer(path.parent) else base)
