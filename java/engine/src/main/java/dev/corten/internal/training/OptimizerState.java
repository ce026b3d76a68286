package dev.corten.internal.training;

import ai.djl.Device;
import ai.djl.ndarray.NDArray;
import ai.djl.training.optimizer.Nag;
import ai.djl.training.optimizer.Optimizer;
import ai.djl.training.optimizer.RmsProp;
import ai.djl.training.optimizer.Sgd;
import ai.djl.training.tracker.MultiFactorTracker;
import ai.djl.training.tracker.ParameterTracker;
import ai.djl.training.tracker.WarmUpTracker;

import java.lang.reflect.Field;
import java.lang.reflect.Modifier;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.concurrent.ConcurrentHashMap;

/**
 * What an optimizer remembers between steps: its counts of updates, and the maps that it passes to
 * {@code withDefaultState}, each of which is a slot here. Both go by a parameter's id.
 */
final class OptimizerState {

    private static final String SLOT_TYPE =
            "java.util.Map<java.lang.String, java.util.Map<%s, %s>>"
                    .formatted(Device.class.getName(), NDArray.class.getName());

    private final Optimizer optimizer;
    private final Map<String, Map<String, Map<Device, NDArray>>> slots = new TreeMap<>();
    private final List<ParameterTracker> trackers = new ArrayList<>();

    OptimizerState(Optimizer optimizer) {
        this.optimizer = optimizer;
        for (Class<?> type = optimizer.getClass();
                type != Optimizer.class;
                type = type.getSuperclass()) {
            for (Field field : type.getDeclaredFields()) {
                if (!Modifier.isStatic(field.getModifiers()) && !field.isSynthetic()) {
                    take(field);
                }
            }
        }
    }

    private void take(Field field) {
        if (field.getGenericType().getTypeName().equals(SLOT_TYPE)
                && !slots.containsKey(field.getName())) {
            slots.put(field.getName(), PrivateFields.get(optimizer, field));
        } else if (ParameterTracker.class.isAssignableFrom(field.getType())) {
            trackers.add(PrivateFields.get(optimizer, field));
        } else if (!isSetting(field)) {
            throw new IllegalArgumentException(
                    "a checkpoint cannot hold the field '"
                            + field.getName()
                            + "' of "
                            + field.getDeclaringClass().getName()
                            + ": keep state in the maps that withDefaultState takes, and settings"
                            + " in final numbers");
        }
    }

    private static boolean isSetting(Field field) {
        Class<?> type = field.getType();
        boolean isDjls =
                field.getDeclaringClass().getPackageName().equals(Optimizer.class.getPackageName());
        return (type.isPrimitive() || type.isEnum() || type == String.class)
                && (isDjls || Modifier.isFinal(field.getModifiers()));
    }

    /** The class, and the settings that decide which state it has. */
    String kind() {
        String name = optimizer.getClass().getName();
        name = name.substring(name.lastIndexOf('.') + 1);
        for (Class<?> type : List.of(Sgd.class, Nag.class)) {
            if (type.isInstance(optimizer)
                    && PrivateFields.<Float>get(optimizer, type, "momentum") != 0) {
                return name + " with momentum";
            }
        }
        return optimizer instanceof RmsProp
                        && PrivateFields.<Boolean>get(optimizer, RmsProp.class, "centered")
                ? "centered " + name
                : name;
    }

    Set<String> slots() {
        return slots.keySet();
    }

    /** Null before the parameter's first update. */
    NDArray get(String slot, String id, Device device) {
        Map<Device, NDArray> arrays = slots.get(slot).getOrDefault(id, Map.of());
        return arrays.getOrDefault(device, arrays.values().stream().findAny().orElse(null));
    }

    /** Takes charge of the array, which may be null. */
    void set(String slot, String id, NDArray array) {
        Map<Device, NDArray> old = slots.get(slot).remove(id);
        if (old != null) {
            old.values().forEach(NDArray::close);
        }
        if (array != null) {
            slots.get(slot).put(id, new ConcurrentHashMap<>(Map.of(array.getDevice(), array)));
        }
    }

    /** The optimizer's own map, from ids to their numbers of updates. */
    Map<String, Integer> counts() {
        return PrivateFields.get(optimizer, Optimizer.class, "updateCounts");
    }

    /** The highest count, which trackers and bias correction go by. */
    int updates() {
        return PrivateFields.get(optimizer, Optimizer.class, "numUpdate");
    }

    void setUpdates(int updates) {
        PrivateFields.set(optimizer, Optimizer.class, "numUpdate", updates);
    }

    /** Of DJL's trackers only one has state, and it cannot take back a factor. */
    void checkCanReturnTo(int updates) {
        for (ParameterTracker tracker : trackers) {
            while (tracker instanceof WarmUpTracker) {
                tracker = PrivateFields.get(tracker, WarmUpTracker.class, "mainTracker");
            }
            if (updates < updates()
                    && tracker instanceof MultiFactorTracker
                    && PrivateFields.<Integer>get(tracker, MultiFactorTracker.class, "stepIndex")
                            > 0) {
                throw new IllegalStateException(
                        "a MultiFactorTracker cannot go back from update "
                                + updates()
                                + " to "
                                + updates
                                + ": restore into a trainer with a new optimizer and tracker");
            }
        }
    }
}
