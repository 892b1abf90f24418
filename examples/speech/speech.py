"""Fine-tune Whisper on clips with transcripts, and transcribe new ones."""

import logging
from pathlib import Path
from typing import Any

import jiwer
import numpy as np
import soundfile
from scipy.signal import resample_poly
from torch import Tensor
from transformers import PreTrainedModel, WhisperForConditionalGeneration, WhisperProcessor

from examples.pairs import Pairs
from examples.sequences import Seq2Seq
from kindling import UserError

SUFFIXES = (".wav", ".flac", ".mp3", ".ogg", ".opus")
RATE, LONGEST = 16_000, 30  # Whisper hears this many samples per second, for this many seconds.

logging.getLogger("transformers.generation").setLevel(logging.ERROR)  # Each batch would warn of Whisper's defaults.


class Clips(Pairs):
    compared = "actual"

    def load(self, source: str, folder: Path) -> np.ndarray:
        path = folder / source
        if not path.is_file():
            raise UserError(f"There is no file {path}.")
        try:
            sound, rate = soundfile.read(path, dtype="float32", always_2d=True)  # [samples, channels]
        except soundfile.SoundFileError as error:
            raise UserError(f"Cannot read {path} as sound. Convert it to one of {', '.join(SUFFIXES)}.") from error
        if not 0 < len(sound) <= LONGEST * rate:
            raise UserError(f"{path} lasts {len(sound) / rate:.1f} s. Expected some sound, cut to {LONGEST} s at most.")
        return resample_poly(sound.mean(axis=1), RATE, rate)

    def new_sources(self, path: Path) -> list[str]:
        files = sorted(file for file in path.rglob("*") if file.suffix.lower() in SUFFIXES) if path.is_dir() else [path]
        if not files:
            raise UserError(f"{path} holds no {', '.join(SUFFIXES)} file.")
        return [str(file) for file in files]


class Transcriber(Seq2Seq):
    architecture = WhisperForConditionalGeneration
    metric = "wer"

    def __init__(self, pretrained: str, language: str, lr: float) -> None:
        super().__init__(pretrained, lr)
        self.save_hyperparameters()
        if f"<|{language}|>" not in getattr(self.network.generation_config, "lang_to_id", {}):
            raise UserError(f"{pretrained} has no model.language={language}. Give a code such as de, and no .en model.")
        processor = WhisperProcessor.from_pretrained(pretrained, clean_up_tokenization_spaces=False)
        self.spectrogram, self.tokenizer = processor.feature_extractor, processor.tokenizer
        self.tokenizer.set_prefix_tokens(language=language, task="transcribe", predict_timestamps=False)

    def encode(self, input: np.ndarray) -> Tensor:
        features = self.spectrogram(input, sampling_rate=RATE, return_tensors="pt").input_features
        return self.network.get_encoder()(features.to(self.device)).last_hidden_state[0]

    def tokenize(self, text: str) -> list[int]:
        # Whisper learned texts that begin with a space, and it puts the start token in front by itself.
        tokens = self.tokenizer(f" {text}").input_ids[1:]
        if len(tokens) > self.network.config.max_target_positions:
            raise UserError(f"{text[:60]!r}... is longer than Whisper can write. Cut its clip in two.")
        return tokens

    def generate(self, network: PreTrainedModel, **encoded: Any) -> Tensor:
        return network.generate(
            encoder_outputs=encoded["encoder_outputs"],
            language=self.hparams.language,
            task="transcribe",
            max_new_tokens=network.config.max_target_positions // 2,
        )

    def score(self, actual: list[str], predicted: list[str]) -> float:
        """Word error rate. Case, punctuation and, in English, the spelling of numbers are no errors."""
        plain = self.tokenizer.normalize if self.hparams.language == "en" else self.tokenizer.basic_normalize
        return float(jiwer.wer([plain(text) for text in actual], [plain(text) for text in predicted]))
