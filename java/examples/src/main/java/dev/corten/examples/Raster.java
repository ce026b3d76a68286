package dev.corten.examples;

import java.awt.image.BufferedImage;
import java.io.IOException;
import java.nio.file.Path;

import javax.imageio.ImageIO;

/**
 * A plot with a column for each millisecond and a row for each of some evenly spaced neurons. It
 * has no labels, since servers often have no fonts.
 */
final class Raster {

    private static final int MOST_ROWS = 500;
    private static final int BLACK = 0;
    private static final int WHITE = 1;

    private final BufferedImage image;
    private final int neuronsPerRow;

    Raster(int neurons, int milliseconds) {
        neuronsPerRow = (neurons - 1) / MOST_ROWS + 1;
        image =
                new BufferedImage(
                        milliseconds,
                        (neurons - 1) / neuronsPerRow + 1,
                        BufferedImage.TYPE_BYTE_BINARY);
        for (int row = 0; row < image.getHeight(); row++) {
            for (int column = 0; column < milliseconds; column++) {
                image.getRaster().setSample(column, row, 0, WHITE);
            }
        }
    }

    void mark(int millisecond, long[] neurons) {
        for (long neuron : neurons) {
            if (neuron % neuronsPerRow == 0) {
                image.getRaster().setSample(millisecond, (int) (neuron / neuronsPerRow), 0, BLACK);
            }
        }
    }

    void write(Path png) throws IOException {
        ImageIO.write(image, "png", png.toFile());
    }
}
