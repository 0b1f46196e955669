"""triton_matmul.py STEPS: in each step, the kernel `matmul` once in each of two configurations."""

import sys

import cupy
import triton
import triton.language as tl
import triton_host

SIZE = 1024
WARPS_FOR_TILE = {32: 2, 64: 4}


@triton.jit  # type: ignore[untyped-decorator]
def matmul(a: tl.tensor, b: tl.tensor, c: tl.tensor, size: tl.tensor, tile: tl.constexpr) -> None:
    rows = (tl.program_id(0) * tile + tl.arange(0, tile))[:, None]
    columns = (tl.program_id(1) * tile + tl.arange(0, tile))[None, :]
    total = tl.zeros((tile, tile), tl.float32)
    for start in range(0, size, 32):
        inner = start + tl.arange(0, 32)
        left = tl.load(a + rows * size + inner[None, :])
        total += tl.dot(left, tl.load(b + inner[:, None] * size + columns))
    tl.store(c + rows * size + columns, total.to(tl.float16))


def main(steps: int) -> None:
    triton_host.start()
    a, b, c = (triton_host.Halves(SIZE * SIZE) for _ in range(3))
    for _ in range(steps):
        for tile, warps in WARPS_FOR_TILE.items():
            matmul[SIZE // tile, SIZE // tile](a, b, c, SIZE, tile, num_warps=warps)
    cupy.cuda.runtime.deviceSynchronize()


if __name__ == "__main__":
    main(int(sys.argv[1]))
