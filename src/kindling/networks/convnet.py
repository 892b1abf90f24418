"""A small convolutional network that learns from scratch in a minute on a CPU."""

from torch import Tensor, nn

from kindling.networks.pooling import GridPool

GRID = 4  # The features keep a coarse spatial layout, because position is informative when labels are few.


class ConvNet(nn.Module):
    """Four convolutions and a linear head, for images [B, inputs, H, W] in 0..1 of any size."""

    input_ndim = 4

    def __init__(self, inputs: int, outputs: int, *, width: int = 32) -> None:
        super().__init__()
        self.body = nn.Sequential(
            *_create_block(inputs, width, stride=2),
            *_create_block(width, 2 * width, stride=2),
            *_create_block(2 * width, 2 * width, stride=1),
            *_create_block(2 * width, 4 * width, stride=2),
            GridPool(GRID),
            nn.Flatten(),
        )
        self.head = nn.Linear(4 * width * GRID**2, outputs)

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.body(images))


def _create_block(inputs: int, outputs: int, *, stride: int) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU(True)]
