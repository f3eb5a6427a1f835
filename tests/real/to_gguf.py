"""to_gguf.py MODEL FILE: downloads a SmolLM model from Hugging Face and writes it as GGUF."""

import json
import sys
from pathlib import Path

import gguf
import numpy as np
import safetensors
from huggingface_hub import snapshot_download


def add_shape(writer, config):
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def add_tokenizer(writer, source):
    tokenizer = json.loads((source / "tokenizer.json").read_text())
    ids, special = tokenizer["model"]["vocab"], {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(ids, key=ids.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens]
    )
    gguf.SpecialVocab(source, load_merges=True).add_to_gguf(writer)


def add_weights(writer, source, config):
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, tensor in safetensors.deserialize((source / "model.safetensors").read_bytes()):
        assert tensor["dtype"] == "BF16"  # the top half of a float32
        bits = np.frombuffer(tensor["data"], np.uint16).astype(np.uint32) << 16
        values = bits.view(np.float32).reshape(tensor["shape"])
        if count := heads.get(name.split(".")[-2]):
            # llama.cpp rotates neighbouring values, and transformers the two halves of a head.
            values = values.reshape(count, 2, -1, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
        stored = values.astype(np.float16) if values.ndim == 2 else values
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), stored)


def main(model, target):
    source = Path(
        snapshot_download(
            model,
            allow_patterns=["config.json", "tokenizer*.json", "model.safetensors"],
            local_dir=Path(target).parent / "source",
        )
    )
    config = json.loads((source / "config.json").read_text())
    writer = gguf.GGUFWriter(f"{target}.part", "llama")
    add_shape(writer, config)
    add_tokenizer(writer, source)
    add_weights(writer, source, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    Path(f"{target}.part").rename(target)


main(*sys.argv[1:])
