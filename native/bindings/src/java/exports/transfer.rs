//! Copies between tensors and Java's arrays and buffers. Java never gets a pointer into a tensor.

use crate::java::convert::{FromJava, IntoJava, from_java, into_java, java_len};
use crate::java::errors::jni_error;
use bytemuck::{cast_slice, cast_slice_mut};
use corten::shape::Tuple;
use corten::{DType, Result, Tensor, ensure, ops};
use jni::JNIEnv;
use jni::objects::{JByteBuffer, JPrimitiveArray};

/// A Java array to copy from. It is valid until the native returns.
struct Source<T: jni::objects::TypeArray>(jni::sys::jarray, std::marker::PhantomData<T>);

/// A tensor on its way out as a new Java array.
struct Values<T>(Tensor, std::marker::PhantomData<T>);

/// The memory of a direct `ByteBuffer`. It is valid until the native returns.
struct Direct(*const u8, usize);

/// Checks that `available` bytes fill the shape before anything is allocated. A surplus is ignored.
fn create(
    shape: &[i64],
    dtype: DType,
    available: usize,
    fill: impl FnOnce(&mut [u8]) -> Result<()>,
) -> Result<Tensor> {
    let shape = ops::sizes("create", shape)?;
    let (count, given) = (shape.iter().product::<usize>(), available / dtype.size());
    ensure!(
        count <= given,
        "create",
        "shape {} has {count} {dtype} elements, but the data has {given}",
        Tuple(&shape)
    );
    Tensor::from_bytes_with(dtype, &shape, fill)
}

macro_rules! primitive_arrays {
    ($($type:ty: $descriptor:literal, $new:ident, $get:ident, $set:ident;)*) => {$(
        from_java! {
            Source<$type>: JPrimitiveArray<'local, $type>, $descriptor, |_, raw| Ok(Source(raw.into_raw(), Default::default()));
        }

        into_java! {
            Values<$type>: JPrimitiveArray<'local, $type>, $descriptor, |env, values| {
                let Values(tensor, _) = values;
                let (dtype, width) = (tensor.dtype(), size_of::<$type>());
                ensure!(dtype.size().is_multiple_of(width), "read", "{dtype} cannot be read as {}", stringify!($type));
                let array = env.$new(java_len(tensor.size() * dtype.size() / width)?).map_err(jni_error)?;
                tensor.with_bytes(|bytes| env.$set(&array, 0, cast_slice(bytes)))?.map_err(jni_error)?;
                Ok(array)
            };
        }

        impl Source<$type> {
            fn create(self, env: &JNIEnv, start: i32, len: i32, shape: &[i64], dtype: DType) -> Result<Tensor> {
                let width = size_of::<$type>();
                ensure!(dtype.size().is_multiple_of(width), "create", "{dtype} cannot be made from {}", stringify!($type));
                // SAFETY: this is the array that the running native was given. The JVM checks the region's bounds.
                let array = unsafe { JPrimitiveArray::<$type>::from_raw(self.0) };
                create(shape, dtype, len.max(0) as usize * width, |bytes| {
                    env.$get(&array, start, cast_slice_mut(bytes)).map_err(jni_error)
                })
            }
        }
    )*};
}

primitive_arrays! {
    i8: "[B", new_byte_array, get_byte_array_region, set_byte_array_region;
    i16: "[S", new_short_array, get_short_array_region, set_short_array_region;
    i32: "[I", new_int_array, get_int_array_region, set_int_array_region;
    i64: "[J", new_long_array, get_long_array_region, set_long_array_region;
    f32: "[F", new_float_array, get_float_array_region, set_float_array_region;
    f64: "[D", new_double_array, get_double_array_region, set_double_array_region;
}

from_java! {
    Direct: JByteBuffer<'local>, "Ljava/nio/ByteBuffer;", |env, raw| {
        let address = env.get_direct_buffer_address(&raw).map_err(jni_error)?;
        Ok(Direct(address, env.get_direct_buffer_capacity(&raw).map_err(jni_error)?))
    };
}

fn values<T>(x: &Tensor, dtype: DType) -> Result<Values<T>> {
    Ok(Values(ops::cast(x, dtype)?, Default::default()))
}

natives! {
    fn fromBytes[env](data: Source<i8>, start: i32, len: i32, shape: Vec<i64>, dtype: DType) -> Tensor {
        data.create(env, start, len, &shape, dtype)
    }
    fn fromShorts[env](data: Source<i16>, start: i32, len: i32, shape: Vec<i64>, dtype: DType) -> Tensor {
        data.create(env, start, len, &shape, dtype)
    }
    fn fromInts[env](data: Source<i32>, start: i32, len: i32, shape: Vec<i64>, dtype: DType) -> Tensor {
        data.create(env, start, len, &shape, dtype)
    }
    fn fromLongs[env](data: Source<i64>, start: i32, len: i32, shape: Vec<i64>, dtype: DType) -> Tensor {
        data.create(env, start, len, &shape, dtype)
    }
    fn fromFloats[env](data: Source<f32>, start: i32, len: i32, shape: Vec<i64>, dtype: DType) -> Tensor {
        data.create(env, start, len, &shape, dtype)
    }
    fn fromDoubles[env](data: Source<f64>, start: i32, len: i32, shape: Vec<i64>, dtype: DType) -> Tensor {
        data.create(env, start, len, &shape, dtype)
    }

    fn fromDirect(data: Direct, shape: Vec<i64>, dtype: DType) -> Tensor {
        create(&shape, dtype, data.1, |bytes| {
            // SAFETY: the JVM vouches for the buffer's capacity, which `create` checked to be enough.
            unsafe { std::ptr::copy_nonoverlapping(data.0, bytes.as_mut_ptr(), bytes.len()) };
            Ok(())
        })
    }

    fn toBytes(x: Tensor) -> Values<i8> { values(&x, x.dtype()) }
    fn toInts(x: Tensor) -> Values<i32> { values(&x, DType::I32) }
    fn toLongs(x: Tensor) -> Values<i64> { values(&x, DType::I64) }
    fn toFloats(x: Tensor) -> Values<f32> { values(&x, DType::F32) }
    fn toDoubles(x: Tensor) -> Values<f64> { values(&x, DType::F64) }
}
