"""The Transformer core that every pimae autoencoder is built from."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence

from torch import Tensor, nn
from torch.nn import functional as F

Attend = Callable[[Tensor], Tensor]
"""Says who attends to whom: qkv (..., 3, heads, head_width) -> (..., heads, head_width)."""


def attend_to_all(qkv: Tensor, bias: Tensor | None = None) -> Tensor:
    """Fused attention within each sequence of qkv (batch, tokens, 3, heads, head_width)."""
    query, key, value = qkv.permute(2, 0, 3, 1, 4)
    return F.scaled_dot_product_attention(query, key, value, bias).transpose(1, 2)


class Attention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = nn.Linear(width, 3 * width, bias=False)
        self.proj = nn.Linear(width, width)

    def forward(self, tokens: Tensor, attend: Attend) -> Tensor:
        qkv = self.qkv(tokens).unflatten(-1, (3, self.heads, -1))
        return self.proj(attend(qkv).flatten(-2))


class Mlp(nn.Module):
    def __init__(self, width: int, ratio: int) -> None:
        super().__init__()
        self.fc1 = nn.Linear(width, ratio * width)
        self.fc2 = nn.Linear(ratio * width, width)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.fc2(F.gelu(self.fc1(tokens)))


class Block(nn.Module):
    """Pre-norm attention and MLP, each on a residual branch that training may drop."""

    def __init__(self, width: int, heads: int, mlp_ratio: int, drop_path: float = 0) -> None:
        super().__init__()
        self.drop_path = drop_path
        self.norm1 = nn.LayerNorm(width)
        self.attn = Attention(width, heads)
        self.norm2 = nn.LayerNorm(width)
        self.mlp = Mlp(width, mlp_ratio)

    def forward(self, tokens: Tensor, attend: Attend = attend_to_all) -> Tensor:
        tokens = tokens + self._dropped(self.attn(self.norm1(tokens), attend))
        return tokens + self._dropped(self.mlp(self.norm2(tokens)))

    def _dropped(self, branch: Tensor) -> Tensor:
        if not (self.training and self.drop_path):
            return branch
        return branch * F.dropout(branch.new_ones(len(branch), 1, 1), self.drop_path)


class Stack(nn.Module):
    """Blocks in a row. A position embedding, where given, is added before every block."""

    def __init__(
        self, width: int, depth: int, heads: int, mlp_ratio: int = 4, drop_path: float = 0
    ) -> None:
        """The chance of dropping a branch rises from 0 in the first block to `drop_path`."""
        super().__init__()
        self.blocks = nn.ModuleList(
            Block(width, heads, mlp_ratio, drop_path * number / max(depth - 1, 1))
            for number in range(depth)
        )

    def attend_to_likeness(self) -> None:
        """Start with keys equal to queries (Trockman and Kolter, 2023), to find what repeats."""
        for attention in self.modules():
            if isinstance(attention, Attention):
                query, key, _ = attention.qkv.weight.data.chunk(3)
                key.copy_(query.mul_(1.7))

    def layers(
        self,
        tokens: Tensor,
        position: Tensor | None = None,
        attends: Sequence[Attend] | None = None,
    ) -> Iterator[Tensor]:
        """The tokens after each block."""
        attends = attends or [attend_to_all] * len(self.blocks)
        for block, attend in zip(self.blocks, attends, strict=True):
            tokens = block(tokens if position is None else tokens + position, attend)
            yield tokens

    def forward(
        self,
        tokens: Tensor,
        position: Tensor | None = None,
        attends: Sequence[Attend] | None = None,
    ) -> Tensor:
        return deque(self.layers(tokens, position, attends), maxlen=1)[0]
