"""llama_model.py FILE LAYERS: writes a small llama in GGUF, with no vocabulary.

Its weights are zeros, since the null GPU computes nothing. Most matrices are quantised, and go to
ggml's own kernels. One of each layer is in half precision, so that prompts go through rocBLAS.
"""

import math
import struct
import sys
from pathlib import Path
from typing import NamedTuple

WIDTH, FEED_FORWARD, HEADS, KV_HEADS, TOKENS = 256, 512, 4, 2, 512
KV_WIDTH = WIDTH // HEADS * KV_HEADS
ALIGNMENT = 32


class Type(NamedTuple):
    code: int
    bytes_for_32: int


F32, F16, Q8_0 = Type(0, 128), Type(1, 64), Type(8, 34)

ONCE = {
    "token_embd": (Q8_0, [WIDTH, TOKENS]),
    "output_norm": (F32, [WIDTH]),
    "output": (F16, [WIDTH, TOKENS]),
}
EACH_LAYER = {
    "attn_norm": (F32, [WIDTH]),
    "attn_q": (Q8_0, [WIDTH, WIDTH]),
    "attn_k": (Q8_0, [WIDTH, KV_WIDTH]),
    "attn_v": (Q8_0, [WIDTH, KV_WIDTH]),
    "attn_output": (F16, [WIDTH, WIDTH]),
    "ffn_norm": (F32, [WIDTH]),
    "ffn_gate": (Q8_0, [WIDTH, FEED_FORWARD]),
    "ffn_up": (Q8_0, [WIDTH, FEED_FORWARD]),
    "ffn_down": (Q8_0, [FEED_FORWARD, WIDTH]),
}


def text(words: str) -> bytes:
    return struct.pack("<Q", len(words)) + words.encode()


def tagged(value: object) -> bytes:
    if isinstance(value, str):
        return struct.pack("<I", 8) + text(value)
    return (
        struct.pack("<If", 6, value) if isinstance(value, float) else struct.pack("<II", 4, value)
    )


def model(layers: int) -> bytes:
    settings = {
        "general.architecture": "llama",
        "tokenizer.ggml.model": "none",
        "llama.vocab_size": TOKENS,
        "llama.context_length": 4096,
        "llama.block_count": layers,
        "llama.embedding_length": WIDTH,
        "llama.feed_forward_length": FEED_FORWARD,
        "llama.attention.head_count": HEADS,
        "llama.attention.head_count_kv": KV_HEADS,
        "llama.attention.layer_norm_rms_epsilon": 1e-5,
    }
    tensors = ONCE | {f"blk.{i}.{k}": it for i in range(layers) for k, it in EACH_LAYER.items()}
    header = b"GGUF" + struct.pack("<IQQ", 3, len(tensors), len(settings))
    header += b"".join(text(key) + tagged(value) for key, value in settings.items())
    size = 0
    for name, (kind, shape) in tensors.items():
        header += text(f"{name}.weight")
        header += struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape, kind.code, size)
        size += math.prod(shape) // 32 * kind.bytes_for_32
    return header + bytes(-len(header) % ALIGNMENT + size)


if __name__ == "__main__":
    Path(sys.argv[1]).write_bytes(model(int(sys.argv[2])))
