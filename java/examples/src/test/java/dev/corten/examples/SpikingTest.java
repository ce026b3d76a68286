package dev.corten.examples;

import static org.junit.jupiter.api.Assertions.assertEquals;

import ai.djl.engine.Engine;

import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

import java.awt.image.BufferedImage;
import java.nio.file.Path;
import java.util.Arrays;

import javax.imageio.ImageIO;

class SpikingTest {

    /** In Hz, from the model in the benchmarks' brain.py. */
    private static final double BRAINPY_RATE = 21.1;

    @Test
    void theNetworkFiresAtBrainPysRateAndIsPlotted(@TempDir Path folder) throws Exception {
        Engine.getInstance().setRandomSeed(1);
        Raster raster = new Raster(4000, 1000);
        double rate = Spiking.simulate(4000, raster);
        assertEquals(BRAINPY_RATE, rate, 0.15 * BRAINPY_RATE);

        raster.write(folder.resolve("spikes.png"));
        BufferedImage plot = ImageIO.read(folder.resolve("spikes.png").toFile());
        int[] pixels = plot.getRGB(0, 0, 1000, plot.getHeight(), null, 0, 1000);
        long marks = Arrays.stream(pixels).filter(pixel -> pixel == 0xff000000).count();
        assertEquals(rate, (double) marks / plot.getHeight(), 0.2 * rate);
    }
}
