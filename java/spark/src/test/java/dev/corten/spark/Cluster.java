package dev.corten.spark;

import org.apache.spark.scheduler.SparkListener;
import org.apache.spark.scheduler.SparkListenerExecutorAdded;
import org.apache.spark.sql.SparkSession;

import java.util.concurrent.Semaphore;

/** Two executors on loopback, each a JVM of its own with two cores. */
public final class Cluster extends SparkListener {

    private static final Semaphore STARTED = new Semaphore(0);

    static SparkSession start() throws InterruptedException {
        SparkSession spark =
                SparkSession.builder()
                        .master("local-cluster[2,2,1024]")
                        .config("spark.extraListeners", Cluster.class.getName())
                        .config(
                                "spark.executor.extraClassPath",
                                System.getProperty("java.class.path"))
                        .config(
                                "spark.executor.extraJavaOptions",
                                "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")
                        .config("spark.executorEnv.OPT_OUT_TRACKING", "true")
                        // The default codecs are native, with -Xcheck:jni findings of their own.
                        .config("spark.shuffle.mapStatus.compression.codec", "lzf")
                        .config("spark.io.compression.codec", "lzf")
                        .config("spark.sql.shuffle.partitions", 3)
                        .config("spark.shuffle.io.maxRetries", 0)
                        .config("spark.locality.wait", 0)
                        .config("spark.ui.enabled", false)
                        .getOrCreate();
        STARTED.acquire(2);
        return spark;
    }

    @Override
    public void onExecutorAdded(SparkListenerExecutorAdded added) {
        STARTED.release();
    }
}
