package dev.corten.internal;

import ai.djl.util.Ec2Utils;
import ai.djl.util.Utils;

import org.slf4j.LoggerFactory;

import java.lang.reflect.Field;

/** DJL asks a cloud's metadata address who it runs on, and tells Amazon, unless told not to. */
public final class UsageReport {

    private static final String SETTING = "OPT_OUT_TRACKING";

    private UsageReport() {}

    /** Only the value false asks for it. */
    public static void turnOffUnlessAskedFor() {
        if (Utils.getEnvOrSystemProperty(SETTING, "").strip().equalsIgnoreCase("false")) {
            return;
        }
        System.setProperty(SETTING, "true");
        if (!Boolean.parseBoolean(Utils.getEnvOrSystemProperty(SETTING))) {
            postponeForever();
        }
    }

    /** A variable hides the property, and DJL takes one that is empty, or 1, for false. */
    private static void postponeForever() {
        try {
            Field lastReport = Ec2Utils.class.getDeclaredField("lastCheckIn");
            lastReport.setAccessible(true);
            lastReport.setLong(null, Long.MAX_VALUE);
        } catch (ReflectiveOperationException | RuntimeException e) {
            LoggerFactory.getLogger(UsageReport.class)
                    .warn("DJL reports its use, since {} is set but is not true", SETTING, e);
        }
    }
}
