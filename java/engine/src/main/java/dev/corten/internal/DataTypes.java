package dev.corten.internal;

import ai.djl.ndarray.types.DataType;

import java.util.List;

/** DJL's data types as the native library numbers them. */
public final class DataTypes {

    private static final List<DataType> BY_CODE =
            List.of(
                    DataType.BOOLEAN,
                    DataType.UINT8,
                    DataType.UINT16,
                    DataType.UINT32,
                    DataType.UINT64,
                    DataType.INT8,
                    DataType.INT16,
                    DataType.INT32,
                    DataType.INT64,
                    DataType.FLOAT16,
                    DataType.BFLOAT16,
                    DataType.FLOAT32,
                    DataType.FLOAT64,
                    DataType.COMPLEX64);

    private DataTypes() {}

    public static int code(DataType type) {
        int code = BY_CODE.indexOf(type);
        if (code < 0) {
            throw new IllegalArgumentException(type + " is not a numeric data type");
        }
        return code;
    }

    static boolean isNarrowFloat(DataType type) {
        return type == DataType.FLOAT16 || type == DataType.BFLOAT16;
    }

    static DataType of(int code) {
        return BY_CODE.get(code);
    }

    /** Bytes per number in memory. A complex element is two numbers. */
    static int numberSize(DataType type) {
        return type == DataType.COMPLEX64 ? Float.BYTES : type.getNumOfBytes();
    }
}
