import librosa
import numpy as np
import pytest
import soundfile
from helpers import train

from anomalib_tiae import InputError, SoundFolder
from anomalib_tiae.data.sound import BANDS, HOP, SAMPLE_RATE, spectrogram


def hum(seed, seconds=2.0, rate=SAMPLE_RATE, whistle_at=None):
    time = np.arange(int(seconds * rate)) / rate
    sound = 0.1 * np.sin(2 * np.pi * 220 * time) + np.random.default_rng(seed).normal(0, 0.003, len(time))
    if whistle_at:
        sound += 0.4 * np.sin(2 * np.pi * 4000 * time) * (np.abs(time - whistle_at) < 0.12)
    return sound


def test_rate_channels_and_format_do_not_change_the_spectrogram(tmp_path):
    soundfile.write(tmp_path / "plain.wav", hum(0), SAMPLE_RATE)
    fast = librosa.resample(hum(0), orig_sr=SAMPLE_RATE, target_sr=48_000)
    soundfile.write(tmp_path / "stereo.flac", np.stack([fast, -fast], 1), 48_000)
    soundfile.write(tmp_path / "short.ogg", hum(0, seconds=0.1), SAMPLE_RATE)
    assert (spectrogram(tmp_path / "plain.wav") - spectrogram(tmp_path / "stereo.flac")).abs().mean() < 0.002
    assert spectrogram(tmp_path / "short.ogg").shape == (BANDS, 65)
    (tmp_path / "text.wav").write_text("text")
    with pytest.raises(InputError, match=r"text\.wav is damaged"):
        spectrogram(tmp_path / "text.wav")


@pytest.mark.parametrize("variant", ["tiae-features", "glo-pixels"])
def test_a_recording_scores_as_its_worst_window_and_the_map_shows_when_and_at_which_pitch(variant, tmp_path):
    recordings = {f"train/{seed}": hum(seed) for seed in range(14)} | {
        "good/a": hum(50),
        "bad/a": hum(51, 3, whistle_at=2.6),
        "bad/steady": hum(52) + 0.1 * librosa.tone(3000, sr=SAMPLE_RATE, duration=2),
    }
    for name, sound in recordings.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        soundfile.write(tmp_path / f"{name}.wav", sound, SAMPLE_RATE)
    data = SoundFolder("train", "good", "bad")
    model, engine = train(data, tmp_path, variant, least_steps=200)
    _, bad, steady = engine.predict(model, datamodule=data)
    assert bad.pred_label.tolist() == [True] and bad.anomaly_map.shape == (1, BANDS, 3 * SAMPLE_RATE // HOP + 1)
    assert steady.pred_label.tolist() == [True]
    assert bad.pred_score.item() == pytest.approx(model.eval()(data.test_data[1].image).pred_score.max().item())
    row, frame = divmod(bad.anomaly_map.argmax().item(), bad.anomaly_map.shape[2])
    assert frame * HOP / SAMPLE_RATE == pytest.approx(2.6, abs=0.2)
    assert librosa.mel_frequencies(BANDS, fmax=SAMPLE_RATE / 2)[BANDS - 1 - row] == pytest.approx(4000, rel=0.4)
    assert engine.test(model, datamodule=data)[0]["image_AUROC"] == 1
