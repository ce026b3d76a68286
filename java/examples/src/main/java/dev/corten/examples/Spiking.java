package dev.corten.examples;

import ai.djl.engine.Engine;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.training.util.ProgressBar;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;

/** Simulates a second of a balanced spiking network. The argument is its number of neurons. */
public final class Spiking {

    private static final int MILLISECONDS = 1000;

    private Spiking() {}

    public static void main(String[] args) throws IOException {
        if (args.length > 1 || args.length == 1 && !args[0].matches("[1-9]\\d{0,8}")) {
            System.err.println("Give the number of neurons in digits, such as 1000000.");
            System.exit(2);
        }
        int neurons = args.length == 0 ? 4000 : Integer.parseInt(args[0]);
        Engine.getInstance().setRandomSeed(1);
        Raster raster = new Raster(neurons, MILLISECONDS);
        long start = System.nanoTime();
        double rate = simulate(neurons, raster);
        double seconds = (System.nanoTime() - start) / 1e9;
        System.out.printf(
                "%,d neurons fired at %.1f Hz. Simulating 1 s took %.2f s.%n",
                neurons, rate, seconds);

        Path plot = Files.createDirectories(Path.of("build")).resolve("spikes.png");
        raster.write(plot);
        System.out.println("The raster plot is in " + plot + ".");
    }

    /** Returns the mean firing rate in Hz. */
    static double simulate(int neurons, Raster raster) {
        long spikes = 0;
        ProgressBar progress = new ProgressBar("Simulating", MILLISECONDS);
        try (NDManager manager = NDManager.newBaseManager();
                BalancedNetwork network = new BalancedNetwork(manager, neurons)) {
            for (int time = 0; time < MILLISECONDS; time++) {
                try (NDArray fired = network.advance();
                        NDArray positions = fired.nonzero()) {
                    spikes += positions.size();
                    raster.mark(time, positions.toLongArray());
                }
                progress.update(time);
            }
        }
        return spikes * 1000.0 / MILLISECONDS / neurons;
    }
}
