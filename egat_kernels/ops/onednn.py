"""Float32 matrix products by the oneDNN that ships inside PyTorch, as 1×1 convolutions.

``torch.mm`` goes to MKL, which leaves half of an AMD processor's speed unused. oneDNN takes about 2 ms to compile each
new shape, and batches of graphs rarely repeat one. So the rows are cut into blocks of a few fixed heights, and
``torch.mm`` takes what is left. The cut depends on the shapes alone, so a repeated call gives the same bits.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn.grad import conv2d_weight

from ..internals import add_convolution

IS_FASTER = torch.backends.mkldnn.is_available() and str(torch.cpu.get_capabilities().get("cpu_name")).startswith("AMD")
MIN_PRODUCT = 1 << 23  # In multiply-adds. A smaller block gains less than its call costs.
MAX_BLOCK = 1 << 21  # In elements. A block of the result is still in cache when the product is added to it.
BATCH = 16  # PyTorch sends a 1×1 convolution of a smaller batch back to MKL.


def is_worth_it(rows: int, inner: int, columns: int) -> bool:
    if not IS_FASTER or rows * inner * columns < 2 * MIN_PRODUCT or rows < 8 * BATCH:
        return False
    # A user who lets convolutions round to bfloat16 has not asked that of linear maps.
    mkldnn: Any = torch.backends.mkldnn
    return mkldnn.enabled and mkldnn.conv.fp32_precision in ("none", "ieee")


def _blocks(rows: int, inner: int, columns: int) -> list[int]:
    """Heights with four significant bits, and last the rows that are left over."""
    heights: list[int] = []
    most = max(MAX_BLOCK // columns, 64 * BATCH)
    while True:
        shift = max(min(rows, most).bit_length() - 4, BATCH.bit_length() - 1)
        height = min(rows, most) >> shift << shift
        if height * inner * columns < MIN_PRODUCT:
            return [*heights, rows]
        heights.append(height)
        rows -= height


def _image(matrix: Tensor) -> Tensor:
    """A contiguous matrix as a channels-last batch of images, with a pixel per row."""
    rows, width = matrix.shape
    return matrix.as_strided((BATCH, width, rows // BATCH, 1), (rows // BATCH * width, 1, width, width))


def multiply(left: Tensor, right: Tensor, bias: Tensor | None, out: Tensor) -> None:
    """``out = left @ right + bias``, for a tall ``left`` and a contiguous ``out``."""
    heights, kernel = _blocks(left.shape[0], left.shape[1], right.shape[1]), right.t().contiguous()[:, :, None, None]
    *blocks, (rest, rest_out) = zip(left.split_with_sizes(heights), out.split_with_sizes(heights), strict=True)
    for block, block_out in blocks:
        add_convolution(_image(block_out.zero_()), _image(block.contiguous()), kernel, bias)
    if bias is None:
        torch.mm(rest, right, out=rest_out)
    else:
        torch.addmm(bias, rest, right, out=rest_out)


def multiply_transposed(left: Tensor, right: Tensor, out: Tensor) -> None:
    """``out = left.T @ right``, for two tall matrices."""
    heights, shape = _blocks(left.shape[0], left.shape[1], right.shape[1]), (*out.shape, 1, 1)
    *blocks, (left_rest, right_rest) = zip(left.split_with_sizes(heights), right.split_with_sizes(heights), strict=True)
    torch.mm(left_rest.t(), right_rest, out=out)
    for left_block, right_block in blocks:
        out += conv2d_weight(_image(right_block.contiguous()), shape, _image(left_block.contiguous()))[..., 0, 0]
