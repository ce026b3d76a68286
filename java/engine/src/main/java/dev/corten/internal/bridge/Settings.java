package dev.corten.internal.bridge;

import ai.djl.Device;
import ai.djl.util.Utils;

import java.nio.file.Path;
import java.util.Locale;
import java.util.Optional;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** The environment variables and system properties that are read at start-up. */
final class Settings {

    private static final Pattern BYTES =
            Pattern.compile("(\\d+(?:\\.\\d+)?) ?(?:([kmgt])i?)?b?", Pattern.CASE_INSENSITIVE);

    private Settings() {}

    static Optional<String> get(String name) {
        return Optional.ofNullable(Utils.getEnvOrSystemProperty(name))
                .filter(value -> !value.isEmpty());
    }

    static void apply() {
        parsed("CORTEN_THREADS", Pattern.compile("\\d{1,9}"), "a number")
                .ifPresent(count -> Native.setThreads(Integer.parseInt(count.group())));
        get("CORTEN_ISA").ifPresent(Native::setInstructionSet);
        parsed("CORTEN_MEMORY_LIMIT", BYTES, "a size such as 512m or 4g")
                .ifPresent(size -> Native.setMemoryLimit(Codes.CPU, bytes(size)));
        parsed(
                        "CORTEN_DEVICE",
                        Pattern.compile("(cpu|gpu|vcpu)(\\d{0,9})"),
                        "cpu, gpu or such as gpu1")
                .map(name -> Device.of(name.group(1), Integer.parseInt("0" + name.group(2))))
                .ifPresent(Devices::prefer);
        get("CORTEN_KERNEL_CACHE")
                .or(
                        () ->
                                Optional.of(
                                                Path.of(
                                                        System.getProperty("user.home"),
                                                        ".cache",
                                                        "corten",
                                                        "kernels"))
                                        .filter(Path::isAbsolute)
                                        .map(Path::toString))
                .ifPresent(Native::setKernelCache);
        parsed("CORTEN_DEBUG_MEMORY", Pattern.compile("(?i)(true|1)|false|0"), "true or false")
                .ifPresent(flag -> Sites.setRecording(flag.group(1) != null));
    }

    private static Optional<Matcher> parsed(String name, Pattern form, String expected) {
        return get(name)
                .map(
                        value -> {
                            Matcher parts = form.matcher(value.strip());
                            if (!parts.matches()) {
                                throw new IllegalArgumentException(
                                        name + " must be " + expected + ", not '" + value + "'");
                            }
                            return parts;
                        });
    }

    private static long bytes(Matcher size) {
        int power =
                size.group(2) == null
                        ? 0
                        : 1 + "kmgt".indexOf(size.group(2).toLowerCase(Locale.ROOT));
        return (long) (Double.parseDouble(size.group(1)) * Math.pow(1024, power));
    }
}
