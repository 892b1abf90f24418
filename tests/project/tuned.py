"""Networks that load their own weights, as a user's pretrained ones do, and a tokenized Dataset."""

import torch
from torch import nn


class Encoder(nn.Module):
    """For [batch, 4]. It has no attribute `head`."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Linear(4, 16), nn.BatchNorm1d(16), nn.BatchNorm1d(16, affine=False))
        self.blocks = nn.ModuleList(nn.TransformerEncoderLayer(8, 2, 16, 0.1, batch_first=True) for _ in range(2))
        self.classifier = nn.Linear(8, 2)

    def forward(self, inputs):
        tokens = self.stem(inputs / 100).view(-1, 2, 8)
        for block in self.blocks:
            tokens = block(tokens)
        return self.classifier(tokens.mean(dim=1))


class Pretrained(Encoder):
    def __init__(self):
        super().__init__()
        self.load_state_dict(torch.load("weights.pt"))
        self.eval()


class Seeded(Encoder):
    def __init__(self):
        torch.manual_seed(0)
        super().__init__()


class Tokens(torch.utils.data.Dataset):
    """Unpadded dicts of lists, as a tokenizer returns them. The first token gives the label."""

    def __init__(self, labels="classes"):
        generator = torch.Generator().manual_seed(0)
        self.items = []
        for index in range(120):
            tail = torch.randint(5, 19, (3 + index % 6,), generator=generator).tolist()
            tokens = [1 + index % 3, *tail]
            item = {"input_ids": tokens, "attention_mask": [1] * len(tokens), "text": "unused"}
            self.items.append(item | {"labels": tokens if labels == "tokens" else index % 3})

    def __len__(self):
        return len(self.items)

    def __getitem__(self, index):
        return self.items[index]
