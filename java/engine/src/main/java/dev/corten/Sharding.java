package dev.corten;

import ai.djl.Device;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;

import dev.corten.internal.arrays.Calls;
import dev.corten.internal.bridge.Devices;
import dev.corten.internal.bridge.Native;
import dev.corten.internal.lifetimes.Placement;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.OptionalInt;

/**
 * How an array is spread over a list of devices: split along an axis, or replicated. A sharded
 * array is an ordinary {@link NDArray}, and {@link NDArray#toDevice} gathers it.
 */
public final class Sharding {

    private final List<Device> devices;
    private final OptionalInt axis;

    /** Empty for pieces that are as even as can be. */
    private final List<Long> sizes;

    private final boolean free;

    private Sharding(List<Device> devices, OptionalInt axis, List<Long> sizes, boolean free) {
        if (devices.isEmpty()) {
            throw new IllegalArgumentException("a sharding needs at least one device");
        }
        this.devices = List.copyOf(devices);
        this.axis = axis;
        this.sizes = List.copyOf(sizes);
        this.free = free;
    }

    /** Gives each device a piece of an axis. The first pieces take what does not divide. */
    public static Sharding split(int axis, Device... devices) {
        return new Sharding(List.of(devices), OptionalInt.of(axis), List.of(), false);
    }

    /** Gives each device the whole array. */
    public static Sharding replicated(Device... devices) {
        return new Sharding(List.of(devices), OptionalInt.empty(), List.of(), false);
    }

    /** Sets the size of each device's piece along the axis. A piece may be empty. */
    public Sharding withSizes(long... pieces) {
        if (axis.isEmpty() || pieces.length != devices.size()) {
            throw new IllegalArgumentException(
                    "sizes " + Arrays.toString(pieces) + " do not fit an array that is " + this);
        }
        return new Sharding(devices, axis, Arrays.stream(pieces).boxed().toList(), free);
    }

    /**
     * Lets an update in place leave the array with the sharding of its new values. Otherwise those
     * are moved to where the old ones were.
     */
    public Sharding freeOnUpdate() {
        return new Sharding(devices, axis, sizes, true);
    }

    /** Returns the array's values under this sharding, whatever they had. Gradients flow back. */
    public NDArray shard(NDArray array) {
        int[] codes = devices.stream().mapToInt(Devices::checkedCode).toArray();
        long[] given = sizes.isEmpty() ? null : sizes.stream().mapToLong(size -> size).toArray();
        return Calls.array(
                array, x -> Native.shard(x, codes, axis.isPresent(), axis.orElse(0), given, free));
    }

    /** Returns an array's sharding, with its sizes and an axis that is not negative. */
    public static Optional<Sharding> of(NDArray array) {
        long[] facts = Calls.value(h -> Native.sharding(h[0]), array);
        if (facts.length == 0) {
            return Optional.empty();
        }
        OptionalInt axis = facts[1] < 0 ? OptionalInt.empty() : OptionalInt.of((int) facts[1]);
        List<Device> devices = new ArrayList<>();
        List<Long> sizes = new ArrayList<>();
        for (int at = 2; at < facts.length; at += 2) {
            devices.add(Devices.of(facts[at]));
            sizes.add(facts[at + 1]);
        }
        return Optional.of(
                new Sharding(devices, axis, axis.isEmpty() ? List.of() : sizes, facts[0] != 0));
    }

    /**
     * Joins pieces along an axis into one sharded array. Each stays on its device and none is
     * copied, so the whole never has to fit anywhere.
     */
    public static NDArray join(NDList pieces, int axis) {
        return Calls.array(h -> Native.joinPieces(h, axis), pieces.toArray(NDArray[]::new));
    }

    /** Returns what each device has of an array, without a copy. */
    public static NDList pieces(NDArray array) {
        NDList pieces = Calls.list(h -> Native.pieces(h[0]), array);
        pieces.forEach(
                piece -> piece.attach(Placement.managerOn(piece.getManager(), piece.getDevice())));
        return pieces;
    }

    /** Returns the device of each piece. */
    public List<Device> getDevices() {
        return devices;
    }

    /** Returns the axis that is split, or nothing for a replicated array. */
    public OptionalInt getAxis() {
        return axis;
    }

    /** Returns the size of each piece along the axis, or none where they are not set. */
    public List<Long> getSizes() {
        return sizes;
    }

    /** See {@link #freeOnUpdate()}. */
    public boolean isFreeOnUpdate() {
        return free;
    }

    @Override
    public boolean equals(Object other) {
        return other instanceof Sharding that
                && devices.equals(that.devices)
                && axis.equals(that.axis)
                && sizes.equals(that.sizes)
                && free == that.free;
    }

    @Override
    public int hashCode() {
        return Objects.hash(devices, axis, sizes, free);
    }

    @Override
    public String toString() {
        return (axis.isEmpty() ? "replicated" : "split along axis " + axis.getAsInt())
                + (sizes.isEmpty() ? "" : " into " + sizes)
                + " over "
                + devices
                + (free ? ", free on update" : "");
    }
}
