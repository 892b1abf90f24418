"""Images in memory give the predictions of their files."""

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torchvision.transforms.functional import pil_to_tensor, to_tensor

import kindling
from kindling.core.errors import UserError
from tests.support.datasets import write_photos


def test_every_form_gives_the_predictions_of_the_files(train, no_report, random):
    write_photos("photos", count=6)
    run = train("data=images", "data.path=photos", "model=convnet", "model.width=4", "updates=1", "baselines=false")
    model, paths = kindling.load(run.folder), ["0.jpg", "1.jpg"]
    for path in paths:  # They are large enough for a JPEG decoder to reduce them.
        Image.fromarray(random.integers(0, 255, (90, 120, 3), dtype=np.uint8)).save(path)
    expected = pd.concat([model.embed(path) for path in paths]).filter(like="embedding_").to_numpy()
    images = [Image.open(path) for path in paths]
    arrays = [np.asarray(image) for image in images]
    forms = [
        images,
        arrays,
        np.stack(arrays) / 255,
        [pil_to_tensor(image) for image in images],
        torch.stack([to_tensor(image) for image in images]),
        paths,
    ]
    for form in forms:
        np.testing.assert_allclose(model.embed(form).filter(like="embedding_"), expected, atol=1e-6)

    exif = Image.Exif()
    exif[0x0112] = 6  # The orientation is a quarter turn.
    images[0].save("turned.jpg", exif=exif)
    Image.fromarray(random.integers(0, 2**16, (9, 12), dtype=np.uint16)).save("deep.png")
    for path in ("turned.jpg", "deep.png"):
        assert model.predict(Image.open(path))["p_red"].item() == model.predict(path)["p_red"].item()
    for wrong in (arrays[0].astype(float), to_tensor(images[0]) - 0.5, np.zeros((5, 9, 9)), [], 3):
        with pytest.raises(UserError, match="Expected"):
            model.predict(wrong)
