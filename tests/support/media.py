"""Writing media files for tests."""

from fractions import Fraction

import av
import numpy as np

RATE = 16_000


def write_media(path, tracks, codec, *, container=None, rate=RATE, layout="mono", video_seconds=0):
    """tracks: for each audio track, its (start in seconds, 16 kHz mono samples) stretches."""
    with av.open(str(path), "w", format=container) as output:
        streams = [output.add_stream(codec, rate=rate, layout=layout) for _ in tracks]
        if video_seconds:
            video = output.add_stream("mpeg4", rate=2, width=32, height=32)
            for index in range(2 * video_seconds):
                frame = av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8), "rgb24")
                frame.pts = index
                output.mux(video.encode(frame))
            output.mux(video.encode())
        for stream, stretches in zip(streams, tracks, strict=True):
            for start, samples in stretches:
                for offset in range(0, len(samples), 1600):
                    frame = av.AudioFrame.from_ndarray(samples[None, offset : offset + 1600].copy(), "flt", "mono")
                    frame.sample_rate, frame.time_base = RATE, Fraction(1, RATE)
                    frame.pts = round(start * RATE) + offset
                    output.mux(stream.encode(frame))
            output.mux(stream.encode())
    return path
