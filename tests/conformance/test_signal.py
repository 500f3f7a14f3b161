"""Complex numbers, Fourier transforms and speech features."""

import numpy as np
import tensorflow as tf


def complexes(cases, *shape) -> np.ndarray:
    return cases.floats(*shape) + 1j * cases.floats(*shape)


def test_complex_arithmetic(shaped_cases):
    cases = shaped_cases
    z = complexes(cases, 2, 3)
    cases.op("Complex", real=cases.floats(2, 1), imag=cases.floats(3))
    for op in ["Real", "Imag", "Conj", "Angle"]:
        cases.op(op, input=z)
    for op in ["ComplexAbs", "Exp", "Neg"]:
        cases.op(op, x=z)
    cases.op("ComplexAbs", x=np.complex64([3e30 + 4e30j, 0, np.inf]))
    for op in ["Add", "AddV2", "Sub", "Mul", "RealDiv"]:
        cases.op(op, x=z, y=complexes(cases, 3))
    cases.op("Cast", x=z, DstT=tf.float64)
    cases.op("Cast", x=cases.integers(3), DstT=tf.complex64)
    cases.add("a constant factor", cases.feed(z) * 2j)
    cases.check()


def test_fourier_transforms(shaped_cases):
    cases = shaped_cases
    for length in [1, 2, 7, 12, 16]:
        for rank, suffix in [(1, ""), (2, "2D"), (3, "3D")]:
            lengths = [2, 3, length][-rank:]
            cases.op(f"FFT{suffix}", input=complexes(cases, 2, 3, length))
            cases.op(f"IFFT{suffix}", input=complexes(cases, 2, 3, length))
            cases.op(f"RFFT{suffix}", input=cases.floats(3, 4, 16), fft_length=lengths)
            cases.op(f"IRFFT{suffix}", input=complexes(cases, 3, 4, 9), fft_length=np.int32(lengths))
    cases.check()


def test_speech_features(shaped_cases):
    cases = shaped_cases
    audio = cases.floats(2000, 2, low=-1, high=1)
    cases.op("AudioSpectrogram", 1e-4, input=audio, window_size=64, stride=100)
    power = cases.op(
        "AudioSpectrogram", 1e-4, input=audio, window_size=400, stride=160, magnitude_squared=True
    )
    cases.op("Mfcc", 1e-4, spectrogram=power, sample_rate=np.int32(16000))
    bands = {"lower_frequency_limit": 100.0, "upper_frequency_limit": 7000.0, "filterbank_channel_count": 20}
    cases.op("Mfcc", 1e-4, spectrogram=power, sample_rate=22050, dct_coefficient_count=10, **bands)
    cases.check()


def test_wave_files(cases):
    file = tf.audio.encode_wav(cases.feed(cases.floats(9, 2, low=-1, high=1)), 8000)
    # NumPy's strings drop trailing zeros, which no sample here ends in.
    contents = np.bytes_(cases.run_tensorflow([file.name])[file.name])
    for samples, channels in [(-1, -1), (4, 1), (12, 3), (-1, 1)]:
        cases.op("DecodeWav", contents=contents, desired_samples=samples, desired_channels=channels)
    cases.check()
    assert "cut short" in cases.error(tf.audio.decode_wav(contents[:-3]).audio)
