package dev.corten.internal.bridge;

import java.util.Comparator;
import java.util.HashSet;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;

/** Live memory, grouped by the place where its arrays were created. */
public final class MemoryReport {

    private static final class Group {
        private long arrays;
        private long bytes;
    }

    private MemoryReport() {}

    public static String write() {
        Map<String, Group> groups = new TreeMap<>();
        Set<Long> countedBuffers = new HashSet<>();
        Sites.open()
                .forEach(
                        (handle, place) -> {
                            Group group = groups.computeIfAbsent(place, key -> new Group());
                            group.arrays++;
                            long[] addressesAndSizes = Native.buffers(handle);
                            for (int i = 0; i < addressesAndSizes.length; i += 2) {
                                if (countedBuffers.add(addressesAndSizes[i])) {
                                    group.bytes += addressesAndSizes[i + 1];
                                }
                            }
                        });
        StringBuilder report = new StringBuilder(row("bytes", "arrays", "created at"));
        groups.entrySet().stream()
                .sorted(Comparator.comparingLong(entry -> -entry.getValue().bytes))
                .map(entry -> row(entry.getValue().bytes, entry.getValue().arrays, entry.getKey()))
                .forEach(report::append);
        report.append(row(Native.allLiveBytes(), Native.liveArrays(), "in all, recorded or not"));
        if (!Sites.isRecording()) {
            report.append(
                    "Set CORTEN_DEBUG_MEMORY=true to record where arrays are created.%n"
                            .formatted());
        }
        return report.toString();
    }

    private static String row(Object bytes, Object arrays, String place) {
        return "%14s %8s  %s%n".formatted(bytes, arrays, place);
    }
}
