package dev.corten.examples;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDArrays;
import ai.djl.ndarray.NDManager;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.FloatBuffer;
import java.nio.file.Path;

import javax.sound.sampled.AudioFormat;
import javax.sound.sampled.AudioInputStream;
import javax.sound.sampled.AudioSystem;
import javax.sound.sampled.UnsupportedAudioFileException;

/** Sound as Whisper hears it. */
final class Sound {

    private static final int RATE = 16_000;

    /** The samples that the model takes at once. */
    static final int PIECE = 30 * RATE;

    private static final int WINDOW = 400;
    private static final int HOP = 160;
    private static final int BANDS = 80;

    /** The mel scale is linear up to 15 mels at 1,000 Hz, and then grows by this in each mel. */
    private static final double LOG_STEP = Math.log(6.4) / 27;

    private Sound() {}

    /** One channel at 16 kHz. */
    static float[] read(Path file) throws IOException {
        AudioFormat wanted =
                new AudioFormat(AudioFormat.Encoding.PCM_FLOAT, RATE, 32, 1, 4, RATE, true);
        try (AudioInputStream stored = AudioSystem.getAudioInputStream(file.toFile());
                AudioInputStream in = AudioSystem.getAudioInputStream(wanted, stored)) {
            FloatBuffer values = ByteBuffer.wrap(in.readAllBytes()).asFloatBuffer();
            float[] samples = new float[values.remaining()];
            values.get(samples);
            return samples;
        } catch (UnsupportedAudioFileException | IllegalArgumentException e) {
            throw new IOException(
                    file + " is not a WAV file that Java reads: " + e.getMessage(), e);
        }
    }

    /** Returns (1, bands, frames). */
    static NDArray logMel(NDArray samples) {
        NDManager manager = samples.getManager();
        NDArray window = manager.arange((float) WINDOW).mul(Math.PI / WINDOW).sin().square();
        NDArray spectrum = samples.stft(WINDOW, HOP, true, window, false, false);
        NDArray power = spectrum.square().sum(new int[] {-1}).get(":, :-1");
        NDArray levels = filters(manager).matMul(power).maximum(1e-10).log10();
        return levels.maximum(levels.max().sub(8)).add(4).div(4).expandDims(0);
    }

    /** Triangles of equal area, evenly spaced in mels. */
    private static NDArray filters(NDManager manager) {
        NDArray mels =
                manager.linspace(0, (float) (15 + Math.log(RATE / 2000.0) / LOG_STEP), BANDS + 2);
        NDArray edges =
                NDArrays.where(
                                mels.lt(15),
                                mels.mul(1000.0 / 15),
                                mels.sub(15).mul(LOG_STEP).exp().mul(1000))
                        .expandDims(1);
        NDArray low = edges.get(":-2");
        NDArray peak = edges.get("1:-1");
        NDArray high = edges.get("2:");
        NDArray hertz = manager.linspace(0, RATE / 2f, WINDOW / 2 + 1);
        NDArray rising = hertz.sub(low).div(peak.sub(low));
        return rising.minimum(high.sub(hertz).div(high.sub(peak)))
                .maximum(0)
                .mul(2)
                .div(high.sub(low));
    }
}
