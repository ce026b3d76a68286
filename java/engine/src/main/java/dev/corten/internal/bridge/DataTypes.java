package dev.corten.internal.bridge;

import ai.djl.ndarray.types.DataType;

import dev.corten.internal.bridge.Codes.DType;

import java.util.EnumMap;
import java.util.Map;

/** DJL's data types and the native library's. */
public final class DataTypes {

    private static final Map<DataType, DType> NATIVE = new EnumMap<>(DataType.class);

    static {
        for (DType type : DType.values()) {
            NATIVE.put(of(type.ordinal()), type);
        }
    }

    private DataTypes() {}

    public static DType toNative(DataType type) {
        DType known = NATIVE.get(type);
        if (known == null) {
            throw new IllegalArgumentException(type + " is not a numeric data type");
        }
        return known;
    }

    public static boolean isNarrowFloat(DataType type) {
        return type == DataType.FLOAT16 || type == DataType.BFLOAT16;
    }

    public static DataType of(int code) {
        return switch (DType.of(code)) {
            case BOOL -> DataType.BOOLEAN;
            case U8 -> DataType.UINT8;
            case U16 -> DataType.UINT16;
            case U32 -> DataType.UINT32;
            case U64 -> DataType.UINT64;
            case I8 -> DataType.INT8;
            case I16 -> DataType.INT16;
            case I32 -> DataType.INT32;
            case I64 -> DataType.INT64;
            case F16 -> DataType.FLOAT16;
            case BF16 -> DataType.BFLOAT16;
            case F32 -> DataType.FLOAT32;
            case F64 -> DataType.FLOAT64;
            case C64 -> DataType.COMPLEX64;
        };
    }

    /** Bytes per number in memory. A complex element is two numbers. */
    static int numberSize(DataType type) {
        return type == DataType.COMPLEX64 ? Float.BYTES : type.getNumOfBytes();
    }
}
