"""usage: application_script.py APPLICATION DIRECTORY

Runs a published application through its own API, which imports onnxruntime. Writes its results and
its fastest time to DIRECTORY/results.npz. This file knows nothing of Kiln.
"""

import sys
import time
from pathlib import Path

import numpy as np

ROUND_COUNT = 5
TEXT = (
    "The compiler groups the instructions, and generates a kernel for each group.\n"
    "A cache keeps that code, so the second run starts at once.\n"
    "Invoice 2027-0113 comes to 4,815.16 euros."
)


def prepare_rapidocr(directory):
    from PIL import Image, ImageDraw, ImageFont
    from rapidocr import RapidOCR

    page = Image.new("RGB", (1100, 400), "white")
    ImageDraw.Draw(page).text((40, 60), TEXT, "black", ImageFont.load_default(26), spacing=50)
    engine = RapidOCR()

    def run():
        result = engine(np.asarray(page))
        return {"texts": result.txts, "boxes": np.rint(result.boxes), "scores": result.scores}

    return run


def prepare_magika(directory):
    from magika import Magika

    root = Path(__file__).parents[2]
    paths = sorted([*root.glob("docs/*"), *root.glob("base/*"), *root.glob("bench/*.py")])
    magika = Magika()

    def run():
        results = magika.identify_paths(paths)
        return {
            "labels": [str(r.output.label) for r in results],
            "confidences": [r.score for r in results],
        }

    return run


def prepare_silero_vad(directory):
    import torch
    from silero_vad import get_speech_timestamps, load_silero_vad

    model, speech = load_silero_vad(onnx=True), torch.from_numpy(np.load(directory / "speech.npy"))

    def run():
        segments = get_speech_timestamps(speech, model)
        return {
            "segments": [(segment["start"], segment["end"]) for segment in segments],
            "probabilities": model.audio_forward(speech, 16000).numpy(),
        }

    return run


def prepare_piper(directory):
    from piper_tts import PiperVoice, SynthesisConfig

    voice = PiperVoice.load(directory / "voice.onnx")
    config = SynthesisConfig(noise_scale=0.0, noise_w_scale=0.0)
    return lambda: {
        "audio": np.concatenate([c.audio_float_array for c in voice.synthesize(TEXT, config)])
    }


APPLICATIONS = {
    "rapidocr": prepare_rapidocr,
    "magika": prepare_magika,
    "silero-vad": prepare_silero_vad,
    "piper-tts": prepare_piper,
}


def main(application, directory):
    run, seconds = APPLICATIONS[application](directory), []
    for _ in range(1 + ROUND_COUNT):
        start = time.perf_counter()
        results = run()
        seconds.append(time.perf_counter() - start)
    engine = sys.modules["onnxruntime"].__name__
    np.savez(directory / "results.npz", engine=engine, seconds=min(seconds), **results)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
